/* A map that returns its pointer before the kernel ahead of it has run. A recorder must take the
 * mapped bytes once the map is known to be complete, and before the program changes them.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block(), replacement = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    SET_ARG(kernel, 0, buffer);

    cl_event gate = CREATE(clCreateUserEvent, dev.context), ready;
    launch_after(dev.queue, kernel, gate, NULL);
    Block *mapped = CREATE(clEnqueueMapBuffer, dev.queue, buffer, CL_FALSE,
                           CL_MAP_READ | CL_MAP_WRITE, 0, sizeof input, 0, NULL, &ready);
    open_gate(gate);
    CHECK(clWaitForEvents(1, &ready));
    expect_block(mapped, stepped(input));
    *mapped = replacement;
    CHECK(clEnqueueUnmapMemObject(dev.queue, buffer, mapped, NO_EVENTS));
    launch(&dev, kernel, WORDS);
    expect_buffer(&dev, buffer, stepped(replacement));

    release_events(2, (cl_event[]){gate, ready});
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
