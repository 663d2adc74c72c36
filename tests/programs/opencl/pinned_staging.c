/* A pinned buffer that stays mapped and serves as the host side of other transfers. A recorder
 * must take those bytes at each transfer, though they lie inside an open mapping.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    cl_mem pinned = CREATE(clCreateBuffer, dev.context, CL_MEM_ALLOC_HOST_PTR, sizeof(Block), NULL);
    cl_mem buffer = new_buffer(&dev, sizeof(Block), NULL);
    Block *staging = CREATE(clEnqueueMapBuffer, dev.queue, pinned, CL_TRUE,
                            CL_MAP_WRITE_INVALIDATE_REGION, 0, sizeof *staging, NO_EVENTS);

    for (int round = 0; round < 3; round++) {
        Block input = *staging = random_block();
        CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof input, staging,
                                   NO_EVENTS));
        step_buffer(&dev, kernel, buffer);
        read_buffer(&dev, buffer, sizeof input, staging);
        expect_block(staging, stepped(input));
    }
    CHECK(clEnqueueUnmapMemObject(dev.queue, pinned, staging, NO_EVENTS));
    CHECK(clReleaseMemObject(pinned));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
