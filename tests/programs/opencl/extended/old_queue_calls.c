/* Two queue calls of OpenCL 1.0. A recorder must see that clEnqueueWaitForEvents does not block,
 * and that it orders one queue behind another.
 */
#include "extended.h"

int main(void)
{
    Device dev = open_extended(), other = with_new_queue(&dev, CL_QUEUE_PROFILING_ENABLE);
    cl_command_queue_properties old;
    CHECK(clSetCommandQueueProperty(other.queue, CL_QUEUE_PROFILING_ENABLE, CL_TRUE, &old));
    EXPECT(old == CL_QUEUE_PROFILING_ENABLE);

    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    cl_event gate = CREATE(clCreateUserEvent, dev.context), launched;
    SET_ARG(kernel, 0, buffer);
    launch_after(dev.queue, kernel, gate, &launched);
    CHECK(clFlush(dev.queue));
    CHECK(clEnqueueWaitForEvents(other.queue, 1, &launched));
    open_gate(gate);
    expect_buffer(&other, buffer, stepped(input));

    release_events(2, (cl_event[]){gate, launched});
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseCommandQueue(other.queue));
    close_device(&dev);
    return 0;
}
