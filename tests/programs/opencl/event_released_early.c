/* A callback uses its event after the program has released it, as a C++ wrapper does when it takes
 * a reference. A replayer must keep the event for the callback's calls.
 */
#include "support.h"

static Device dev;
static cl_kernel kernel;
static sem_t called;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *unused)
{
    (void)status, (void)unused;
    CHECK(clRetainEvent(event));
    launch_after(dev.queue, kernel, event, NULL);
    CHECK(clReleaseEvent(event));
    sem_post(&called);
}

int main(void)
{
    EXPECT(sem_init(&called, 0, 0) == 0);
    dev = open_device();
    kernel = step_kernel(&dev);
    Block input = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    SET_ARG(kernel, 0, buffer);

    cl_event gate = CREATE(clCreateUserEvent, dev.context), launched;
    launch_after(dev.queue, kernel, gate, &launched);
    CHECK(clSetEventCallback(launched, CL_COMPLETE, on_complete, NULL));
    CHECK(clReleaseEvent(launched));
    open_gate(gate);
    CHECK(clFlush(dev.queue));
    await_post(&called);
    expect_buffer(&dev, buffer, stepped(stepped(input)));

    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
