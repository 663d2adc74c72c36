/* Buffers migrated to the host and back. A replayer must translate an array of handles, and
 * expect the contents to survive unless the call gave them up.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    Block first = random_block(), second = random_block();
    cl_mem buffers[2] = {block_buffer(&dev, first), block_buffer(&dev, second)};

    CHECK(clEnqueueMigrateMemObjects(dev.queue, 2, buffers, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));
    CHECK(clEnqueueMigrateMemObjects(dev.queue, 2, buffers, 0, NO_EVENTS));
    expect_buffer(&dev, buffers[1], second);
    CHECK(clEnqueueMigrateMemObjects(dev.queue, 1, &buffers[1],
                                     CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(dev.queue, buffers[0], buffers[1], 0, 0, sizeof first, NO_EVENTS));
    expect_buffer(&dev, buffers[1], first);

    CHECK(clReleaseMemObject(buffers[0]));
    CHECK(clReleaseMemObject(buffers[1]));
    close_device(&dev);
    return 0;
}
