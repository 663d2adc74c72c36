/* A fresh pinned buffer written only through its sub-buffers, one by a map and one by a copy, and
 * then released before them. A replayer must credit those writes to the parent, and keep it alive.
 */
#include "support.h"

static cl_mem view_of(cl_mem parent, size_t offset)
{
    cl_buffer_region region = {offset, sizeof(Block)};
    return CREATE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block(), result[2];
    cl_mem parent = CREATE(clCreateBuffer, dev.context, CL_MEM_ALLOC_HOST_PTR, sizeof result, NULL);
    cl_mem low = view_of(parent, 0), high = view_of(parent, sizeof input),
           twin = view_of(parent, sizeof input);
    EXPECT(QUERY(cl_mem, clGetMemObjectInfo, high, CL_MEM_ASSOCIATED_MEMOBJECT) == parent);

    Block *mapped = CREATE(clEnqueueMapBuffer, dev.queue, high, CL_TRUE,
                           CL_MAP_WRITE_INVALIDATE_REGION, 0, sizeof input, NO_EVENTS);
    *mapped = input;
    CHECK(clEnqueueUnmapMemObject(dev.queue, high, mapped, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(dev.queue, twin, low, 0, 0, sizeof input, NO_EVENTS));
    read_buffer(&dev, parent, sizeof result, result);
    expect_block(&result[0], input);
    expect_block(&result[1], input);

    CHECK(clReleaseMemObject(parent));
    step_buffer(&dev, kernel, high);
    expect_buffer(&dev, twin, stepped(input));

    CHECK(clReleaseMemObject(low));
    CHECK(clReleaseMemObject(high));
    CHECK(clReleaseMemObject(twin));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
