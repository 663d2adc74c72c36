/* A launch in three dimensions with an offset and a group size, all of which show in the result.
 * A recorder must keep the three arrays whole.
 */
#include "support.h"

static const char *source =
    "kernel void mark(global uint *data) {\n"
    "    size_t i = (get_global_id(2) * 8 + get_global_id(1)) * 16 + get_global_id(0);\n"
    "    data[i] += 1 + get_local_id(0) + 10 * get_local_id(1) + 100 * get_local_id(2);\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, source, "mark", NULL);
    Block model = random_block();
    cl_mem buffer = block_buffer(&dev, model);
    size_t at[3] = {3, 1, 2}, items[3] = {8, 6, 4}, group[3] = {4, 3, 2};
    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 3, at, items, group, NO_EVENTS));

    for (size_t z = 0; z < items[2]; z++)
        for (size_t y = 0; y < items[1]; y++)
            for (size_t x = 0; x < items[0]; x++)
                model.word[((at[2] + z) * 8 + at[1] + y) * 16 + at[0] + x] +=
                    1 + x % group[0] + 10 * (y % group[1]) + 100 * (z % group[2]);
    expect_buffer(&dev, buffer, model);

    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
