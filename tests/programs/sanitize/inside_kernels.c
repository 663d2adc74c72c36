/* Planted faults that only show inside a kernel. Built with -DMENDED, the kernels have none.
 *
 * Usage:  inside_kernels [mended]
 * Build:  cc -g -I../opencl inside_kernels.c -lOpenCL
 */
#include "support.h"

enum { N = 256, GROUP = 32, SIDE = 12 };

static const char *source =
    "#define I get_global_id(0)\n"
    "#define L get_local_id(0)\n"
    "kernel void rotate_group(global int *data, local int *tile) {\n"
    "    tile[L] = data[I];\n"
    "    if (MENDED) barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    data[I] = tile[(L + 1) % get_local_size(0)];\n"
    "}\n"
    "kernel void total(global int *data, local int *tile) {\n"
    "    if (L == 0 && get_group_id(0) % 4 == 2) {\n"
    "        if (MENDED) atomic_add(data, 1); else data[0] += 1;\n"
    "    }\n"
    "}\n"
    "kernel void early_return(global int *data, local int *tile) {\n"
    "    tile[L] = 1;\n"
    "    if (I >= 250 && !MENDED) return;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    data[I] = tile[0];\n"
    "}\n"
    "kernel void halo(global int *data, local int *tile) {\n"
    "    tile[L + !MENDED] = data[I];\n"
    "}\n"
    /* No fault: a loop around a compare-and-swap begins with a plain read. */
    "kernel void swap_loop(global int *data, local int *tile) {\n"
    "    int seen;\n"
    "    do seen = *data; while (atomic_cmpxchg(data, seen, seen + 1) != seen);\n"
    "}\n"
    "kernel void paint(write_only image2d_t picture) {\n"
    "    int2 at = (int2)(I, get_global_id(1));\n"
    "    if (at.x < get_image_width(picture) || (!MENDED && at.y == 0 && at.x == 12))\n"
    "        write_imagef(picture, at, (float4)(1));\n"
    "}\n"
    "kernel void wrong_fence(global int *data, local int *tile) {\n"
    "    int next = data[I ^ 1];\n"
    "    barrier(MENDED ? CLK_GLOBAL_MEM_FENCE : CLK_LOCAL_MEM_FENCE);\n"
    "    data[I] = next + 1;\n"
    "}\n"
    "kernel void half_set(global int *data, local int *tile) {\n"
    "    if (L % 2 || MENDED) tile[L] = 1;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    data[I] = tile[L ^ 1];\n"
    "}\n";

int main(int argc, char **argv)
{
    (void)argv;
    static int host[N];
    Device dev = open_device();
    cl_program program = build_source(&dev, source, argc > 1 ? "-DMENDED=1" : "-DMENDED=0");
    const char *names[] = {"rotate_group", "total", "early_return", "halo", "swap_loop", "wrong_fence",
                           "half_set"};
    for (size_t i = 0; i < COUNT(names); i++) {
        cl_kernel kernel = CREATE(clCreateKernel, program, names[i]);
        cl_mem data = new_buffer(&dev, sizeof host, host);
        SET_ARG(kernel, 0, data);
        CHECK(clSetKernelArg(kernel, 1, GROUP * sizeof(int), NULL));
        CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, (size_t[]){N}, (size_t[]){GROUP},
                                     NO_EVENTS));
    }

    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_mem picture = CREATE(clCreateImage, dev.context, CL_MEM_WRITE_ONLY, &format, &shape, NULL);
    cl_kernel paint = CREATE(clCreateKernel, program, "paint");
    SET_ARG(paint, 0, picture);
    CHECK(clEnqueueNDRangeKernel(dev.queue, paint, 2, NULL, (size_t[]){16, SIDE}, NULL, NO_EVENTS));
    CHECK(clFinish(dev.queue));
}
