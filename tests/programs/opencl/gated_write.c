/* A non-blocking write whose source is filled after the call, before the user event that holds it
 * back is set. A recorder must keep the bytes that the driver took, not those it saw at the call.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    Block source = random_block();
    cl_mem buffer = new_buffer(&dev, sizeof source, NULL);
    cl_event gate = CREATE(clCreateUserEvent, dev.context);

    CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof source, &source, 1, &gate,
                               NULL));
    Block input = source = random_block();
    open_gate(gate);
    CHECK(clFinish(dev.queue));
    fill_random(&source, sizeof source);
    expect_buffer(&dev, buffer, input);

    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
