/* Work on two parts of a device. A recorder must follow a list of counts that has a zero of its
 * own inside, and a replayer must split its device rather than map each part to the whole.
 */
#include "support.h"

int main(void)
{
    Device root = open_device();
    require_feature(
        QUERY(cl_uint, clGetDeviceInfo, root.id, CL_DEVICE_PARTITION_MAX_SUB_DEVICES) >= 2,
        "sub-devices");
    cl_device_partition_property counts[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 1,
                                             CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
    cl_device_id parts[2];
    cl_uint count;
    CHECK(clCreateSubDevices(root.id, counts, 0, NULL, &count));
    EXPECT(count == 2);
    CHECK(clCreateSubDevices(root.id, counts, 2, parts, NULL));

    for (int i = 0; i < 2; i++) {
        EXPECT(QUERY(cl_device_id, clGetDeviceInfo, parts[i], CL_DEVICE_PARENT_DEVICE) == root.id);
        Device dev = open_other(root.platform, parts[i]);
        cl_kernel kernel = step_kernel(&dev);
        check_step_kernel(&dev, kernel);
        CHECK(clReleaseKernel(kernel));
        close_device(&dev);
    }
    CHECK(clRetainDevice(parts[0]));
    CHECK(clReleaseDevice(parts[0]));
    close_device(&root);
    return 0;
}
