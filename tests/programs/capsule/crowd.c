/* Launches among 100 buffers that they cannot reach: 0 prepare, whose output is never read back,
 * 1 and 2 scale, with the same inputs, and 3 reverse. With an argument, there is a launch 4 that
 * runs the kernel of that name.
 *
 * For tuning, scale is slow unless MODE is 1, wrong at 2, crashes at 3, hangs at 4, and does not
 * compile at 5.
 */
#include "common.h"

enum { N = 256, UNRELATED = 100 };

static const char *source =
    "kernel void prepare(global uint *data) { data[get_global_id(0)] ^= 0x5a5a5a5a; }\n"
    "kernel void scale(global const uint *in, global uint *out, uint factor) {\n"
    "    size_t i = get_global_id(0);\n"
    "#if MODE == 0\n"
    "    for (volatile int wait = 0; wait < 20000; wait++) {}\n"
    "#elif MODE == 3\n"
    "    out[i + (1ul << 44)] = 0;\n"
    "#elif MODE == 4\n"
    "    for (volatile int ever = 1; ever;) {}\n"
    "#elif MODE == 5\n"
    "#error no such mode\n"
    "#endif\n"
    "    out[i] = in[i] * factor + (MODE == 2);\n"
    "}\n"
    "kernel void reverse(global uint *data, local uint *room) {\n"
    "    room[get_local_id(0)] = data[get_global_id(0)];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    data[get_global_id(0)] = room[get_local_size(0) - 1 - get_local_id(0)];\n"
    "}\n"
    "kernel void crash(global uint *data) { data[1ul << 44] = 0; }\n"
    "kernel void hang(global uint *data) { for (volatile int ever = 1; ever;) {} }\n";

int main(int count, char **words)
{
    Device dev = open_device();
    cl_uint numbers[N], factor = 3;
    for (int i = 0; i < UNRELATED; i++) {
        fill_random(numbers, sizeof numbers);
        new_buffer(&dev, sizeof numbers, numbers);
    }
    for (int i = 0; i < N; i++)
        numbers[i] = i ^ 0x5a5a5a5a;
    cl_mem in = new_buffer(&dev, sizeof numbers, numbers), out = new_buffer(&dev, sizeof numbers, NULL);
    cl_program program = build_source(&dev, source, "-DMODE=0");

    cl_kernel kernel = CREATE(clCreateKernel, program, "prepare");
    SET_ARG(kernel, 0, in);
    launch(&dev, kernel, N);

    kernel = CREATE(clCreateKernel, program, "scale");
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    SET_ARG(kernel, 2, factor);
    const size_t all = N, group = 4;
    for (int round = 0; round < 2; round++)
        CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &all, &group, 0, NULL, NULL));
    read_buffer(&dev, out, sizeof numbers, numbers);
    for (cl_uint i = 0; i < N; i++)
        EXPECT(numbers[i] == 3 * i);

    kernel = CREATE(clCreateKernel, program, "reverse");
    SET_ARG(kernel, 0, out);
    CHECK(clSetKernelArg(kernel, 1, group * sizeof(cl_uint), NULL));
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &all, &group, 0, NULL, NULL));

    if (count > 1) {
        kernel = CREATE(clCreateKernel, program, words[1]);
        SET_ARG(kernel, 0, out);
        launch(&dev, kernel, 1);
    }
    close_device(&dev);
    return 0;
}
