/* Before its first launch: a buffer that lies in shared memory, and a part of the device with two
 * references. After it, the bytes are used under both names, and the references go one by one. */
#include "support.h"

int main(void)
{
    Device root = open_device();
    cl_device_partition_property counts[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 0, 0};
    cl_device_id part;
    CHECK(clCreateSubDevices(root.id, counts, 1, &part, NULL));
    CHECK(clRetainDevice(part));
    cl_kernel kernel = step_kernel(&root);
    Block input = random_block(), seen, *shared = new_svm(&root, 0, sizeof input);
    CHECK(clEnqueueSVMMemcpy(root.queue, CL_TRUE, shared, &input, sizeof input, NO_EVENTS));
    cl_mem buffer = CREATE(clCreateBuffer, root.context, CL_MEM_USE_HOST_PTR, sizeof input, shared);

    step_buffer(&root, kernel, buffer);
    CHECK(clEnqueueSVMMemcpy(root.queue, CL_TRUE, &seen, shared, sizeof seen, NO_EVENTS));
    step_buffer(&root, kernel, buffer);
    CHECK(clEnqueueSVMMemcpy(root.queue, CL_TRUE, &seen, shared, sizeof seen, NO_EVENTS));
    expect_block(&seen, stepped(stepped(input)));
    CHECK(clReleaseDevice(part));
    CHECK(clReleaseDevice(part));
    return 0;
}
