/* Queries of unusual shapes: clocks, whose answers never repeat, and sub-group sizes, which take an
 * input of their own. A recorder must keep that input, and a replayer must not compare clocks.
 */
#include "extended.h"

int main(void)
{
    Device dev = open_extended();
    cl_kernel kernel = step_kernel(&dev);
    cl_ulong device_time, before, after;
    size_t group[2] = {8, 3};

    CHECK(clGetDeviceAndHostTimer(dev.id, &device_time, &before));
    EXPECT(QUERY(size_t, clGetKernelSubGroupInfo, kernel, dev.id,
                 CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, sizeof group, group) == 8);
    EXPECT(QUERY(size_t, clGetKernelSubGroupInfoKHR, kernel, dev.id,
                 CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE_KHR, sizeof group, group) == 3);
    check_step_kernel(&dev, kernel);
    CHECK(clGetHostTimer(dev.id, &after));
    EXPECT(after > before);

    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
