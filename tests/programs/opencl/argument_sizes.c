/* Arguments from one byte to a large struct, a constant buffer, and local memory the size of a
 * handle. A recorder must keep every byte of each, and not take the local one for a NULL buffer.
 */
#include "support.h"

typedef struct { cl_uint word[100]; } Large;

static const char *source =
    "typedef struct { uint word[100]; } Large;\n"
    "kernel void sum(global uint *out, uchar tiny, ushort small, uint3 triple, Large large,\n"
    "                constant uint *table, local uint *pair, global uint *absent) {\n"
    "    size_t i = get_global_id(0), lane = get_local_id(0);\n"
    "    pair[lane] = large.word[i] + table[i];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    out[i] = pair[1 - lane] + tiny + small + triple.z + (absent != 0);\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, source, "sum", NULL);
    cl_uchar tiny = random_uint();
    cl_ushort small = random_uint();
    cl_uint3 triple = {{random_uint(), random_uint(), random_uint(), 0}};
    Large large, result;
    Block table = random_block();
    fill_random(&large, sizeof large);
    cl_mem out = new_buffer(&dev, sizeof result, NULL), constants = block_buffer(&dev, table);

    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, tiny);
    SET_ARG(kernel, 2, small);
    SET_ARG(kernel, 3, triple);
    SET_ARG(kernel, 4, large);
    SET_ARG(kernel, 5, constants);
    CHECK(clSetKernelArg(kernel, 6, 2 * sizeof(cl_uint), NULL));
    CHECK(clSetKernelArg(kernel, 7, sizeof(cl_mem), NULL));
    size_t items = COUNT(large.word), group = 2;
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &items, &group, NO_EVENTS));
    read_buffer(&dev, out, sizeof result, &result);
    for (size_t i = 0; i < items; i++)
        EXPECT(result.word[i] == large.word[i ^ 1] + table.word[i ^ 1] + tiny + small + triple.z);

    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseMemObject(constants));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
