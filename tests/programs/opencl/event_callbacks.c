/* A callback on a driver's thread that enqueues a launch and sets the user event that the main
 * thread is blocked on. A replayer has no callback to run, so it must make those calls itself.
 */
#include "support.h"

static Device dev, side;
static cl_kernel kernel;
static cl_event second_launch;
static sem_t returned;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *handed_over)
{
    CHECK(status);
    launch_after(side.queue, kernel, NULL, &second_launch);
    CHECK(clFlush(side.queue));
    CHECK(clReleaseEvent(event));
    open_gate(handed_over);
    sem_post(&returned);
}

int main(void)
{
    EXPECT(sem_init(&returned, 0, 0) == 0);
    dev = open_device();
    side = with_new_queue(&dev, 0);
    kernel = step_kernel(&dev);
    Block input = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    cl_event gate = CREATE(clCreateUserEvent, dev.context), first_launch;
    cl_event handed_over = CREATE(clCreateUserEvent, dev.context);

    SET_ARG(kernel, 0, buffer);
    launch_after(dev.queue, kernel, gate, &first_launch);
    CHECK(clSetEventCallback(first_launch, CL_COMPLETE, on_complete, handed_over));
    CHECK(clFlush(dev.queue));
    open_gate(gate);
    CHECK(clWaitForEvents(1, &handed_over));
    await_post(&returned);
    CHECK(clWaitForEvents(1, &second_launch));
    expect_buffer(&dev, buffer, stepped(stepped(input)));

    release_events(3, (cl_event[]){gate, handed_over, second_launch});
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseCommandQueue(side.queue));
    close_device(&dev);
    return 0;
}
