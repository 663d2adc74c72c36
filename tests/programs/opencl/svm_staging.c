/* Coarse shared memory that stays mapped and serves as the host side of other transfers. A recorder
 * must take those bytes at each transfer, and not only at the unmap.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    Block *staging = new_svm(&dev, 0, sizeof *staging), result;
    CHECK(clEnqueueSVMMap(dev.queue, CL_TRUE, CL_MAP_WRITE, staging, sizeof *staging, NO_EVENTS));

    Block input = *staging = random_block();
    cl_mem buffer = new_buffer(&dev, sizeof input, staging);
    expect_buffer(&dev, buffer, input);

    input = *staging = random_block();
    CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, sizeof input, staging, NO_EVENTS));
    *staging = random_block();
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, &result, staging, sizeof result, NO_EVENTS));
    expect_block(staging, result);
    read_buffer(&dev, buffer, sizeof input, staging);
    expect_block(staging, input);

    CHECK(clEnqueueSVMUnmap(dev.queue, staging, NO_EVENTS));
    CHECK(clFinish(dev.queue));
    clSVMFree(dev.context, staging);
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
