/* Data passes from one buffer to another through host memory with no wait between, twice over. A
 * recorder must not take a write's source at the call: the read ahead has not yet filled it.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block(), relay = random_block();
    cl_mem source = block_buffer(&dev, input), targets[2];
    cl_event gate = CREATE(clCreateUserEvent, dev.context);
    SET_ARG(kernel, 0, source);

    for (int i = 0; i < 2; i++) {
        targets[i] = new_buffer(&dev, sizeof relay, NULL);
        launch_after(dev.queue, kernel, gate, NULL);
        CHECK(clEnqueueReadBuffer(dev.queue, source, CL_FALSE, 0, sizeof relay, &relay, NO_EVENTS));
        CHECK(clEnqueueWriteBuffer(dev.queue, targets[i], CL_FALSE, 0, sizeof relay, &relay,
                                   NO_EVENTS));
    }
    open_gate(gate);
    expect_buffer(&dev, targets[0], stepped(input));
    expect_buffer(&dev, targets[1], stepped(stepped(input)));

    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseMemObject(source));
    CHECK(clReleaseMemObject(targets[0]));
    CHECK(clReleaseMemObject(targets[1]));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
