/* Scalars whose bits are those of a live buffer, sampler and queue: plain, behind a typedef, and
 * in a struct. A replayer must pass them on unchanged, since the kernel stores them.
 */
#include "support.h"

static const char *source =
    "typedef ulong word;\n"
    "typedef struct { ulong bits; } Box;\n"
    "kernel void store(global ulong *out, ulong plain, word renamed, Box boxed) {\n"
    "    out[0] = plain;\n"
    "    out[1] = renamed;\n"
    "    out[2] = boxed.bits;\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    require_images(&dev);
    cl_kernel kernel = build_kernel(&dev, source, "store", NULL);
    cl_ulong result[3];
    cl_mem out = new_buffer(&dev, sizeof result, NULL);
    cl_sampler sampler = CREATE(clCreateSampler, dev.context, CL_FALSE, CL_ADDRESS_NONE,
                                CL_FILTER_NEAREST);
    cl_ulong handles[3] = {(uintptr_t)out, (uintptr_t)sampler, (uintptr_t)dev.queue};
    SET_ARG(kernel, 0, out);

    for (int turn = 0; turn < 3; turn++) {
        for (int i = 0; i < 3; i++)
            SET_ARG(kernel, 1 + i, handles[(turn + i) % 3]);
        launch(&dev, kernel, 1);
        read_buffer(&dev, out, sizeof result, result);
        for (int i = 0; i < 3; i++)
            EXPECT(result[i] == handles[(turn + i) % 3]);
    }
    CHECK(clReleaseSampler(sampler));
    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
