/* A kernel writes half of a fresh buffer, and all of it is read. A replayer must compare the half
 * that was written, and not call the other half a mismatch.
 */
#include "leftovers.h"

static const char *source =
    "kernel void mark(global uint *out, uint key) {\n"
    "    out[get_global_id(0)] = key ^ (uint)get_global_id(0);\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, source, "mark", NULL);
    cl_uint key = random_uint();
    Block result;
    cl_mem buffer = buffer_with_leftovers(&dev);
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, key);
    launch(&dev, kernel, WORDS / 2);
    read_buffer(&dev, buffer, sizeof result, &result);
    for (cl_uint i = 0; i < WORDS / 2; i++)
        EXPECT(result.word[i] == (key ^ i));

    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
