/* Two mappings of one buffer at once: first for writing, side by side, then for reading, at the
 * same offset and so most likely the same address. A recorder must pair each unmap with its map.
 */
#include "support.h"

enum { HALF = sizeof(Block) / 2 };

static char *map(Device *dev, cl_mem buffer, cl_map_flags flags, size_t offset, size_t size)
{
    return CREATE(clEnqueueMapBuffer, dev->queue, buffer, CL_TRUE, flags, offset, size, NO_EVENTS);
}

int main(void)
{
    Device dev = open_device();
    Block model = random_block();
    cl_mem buffer = block_buffer(&dev, random_block());

    char *low = map(&dev, buffer, CL_MAP_WRITE, 0, HALF);
    char *high = map(&dev, buffer, CL_MAP_WRITE, HALF, HALF);
    memcpy(low, &model, HALF);
    CHECK(clEnqueueUnmapMemObject(dev.queue, buffer, low, NO_EVENTS));
    memcpy(high, (char *)&model + HALF, HALF);
    CHECK(clEnqueueUnmapMemObject(dev.queue, buffer, high, NO_EVENTS));

    char *one = map(&dev, buffer, CL_MAP_READ, 0, sizeof model);
    char *other = map(&dev, buffer, CL_MAP_READ, 0, sizeof model);
    expect_block(one, model);
    CHECK(clEnqueueUnmapMemObject(dev.queue, buffer, one, NO_EVENTS));
    expect_block(other, model);
    CHECK(clEnqueueUnmapMemObject(dev.queue, buffer, other, NO_EVENTS));

    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
