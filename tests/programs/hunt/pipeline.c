/* Twelve launches of three kernels, and one read-back at the end. A side chain of launches feeds
 * nothing. The inputs are the same in every run.
 *
 * The fault strikes the second launch of `blend`, which is launch 6, in element 37. Choose it with
 * a macro: in the build options, which are the first argument, or behind the program's back through
 * POCL_EXTRA_BUILD_FLAGS. WRONG adds 1, NUDGE adds 3 ulp, INVALID divides zero by zero, CRASH
 * writes to a wild address and HANG never ends.
 *
 * The second argument changes the program: "source", "argument", "input", "nan", "extra", "offset".
 */
#include "common.h"
#include <math.h>

enum { N = 256, ROUNDS = 3 };

#define SOURCE(factor)                                                            \
    "kernel void scale(global const float *in, global float *out, float by) {\n"  \
    "    out[get_global_id(0)] = in[get_global_id(0)] * by;\n"                    \
    "}\n"                                                                         \
    "kernel void count(global int *ticks) { ticks[get_global_id(0)] -= 1; }\n"    \
    "kernel void blend(global const float *in, global float *out, int round) {\n" \
    "    size_t i = get_global_id(0);\n"                                          \
    "    float value = in[i] + " factor ";\n"                                     \
    "    if (round == 1 && i == 37) {\n"                                          \
    "#if defined WRONG\n"                                                         \
    "        value += 1;\n"                                                       \
    "#elif defined NUDGE\n"                                                       \
    "        value = as_float(as_uint(value) + 3);\n"                             \
    "#elif defined INVALID\n"                                                     \
    "        value = (in[i] - in[i]) / (in[0] - in[0]);\n"                        \
    "#elif defined CRASH\n"                                                       \
    "        ((volatile global float *)out)[(size_t)round << 44] = 1;\n"          \
    "#elif defined HANG\n"                                                        \
    "        while (((volatile global float *)in)[i] > 0) {}\n"                   \
    "#endif\n"                                                                    \
    "    }\n"                                                                     \
    "    out[i] = value;\n"                                                       \
    "}\n"

int main(int argc, char **argv)
{
    const char *change = argc > 2 ? argv[2] : "";
    static float data[N];
    static int zeros[N];
    for (int i = 0; i < N; i++)
        data[i] = i + 1;
    if (!strcmp(change, "input"))
        data[5] = 100;
    if (!strcmp(change, "nan"))
        data[5] = NAN;

    Device dev = open_device();
    const char *source = strcmp(change, "source") ? SOURCE("round") : SOURCE("round * round");
    cl_program program = build_source(&dev, source, argc > 1 ? argv[1] : "");
    cl_kernel scale = CREATE(clCreateKernel, program, "scale");
    cl_kernel count = CREATE(clCreateKernel, program, "count");
    cl_kernel blend = CREATE(clCreateKernel, program, "blend");
    cl_mem a = new_buffer(&dev, sizeof data, data), b = new_buffer(&dev, sizeof data, NULL);
    cl_mem result = new_buffer(&dev, sizeof data, NULL);
    cl_mem ticks = new_buffer(&dev, sizeof zeros, zeros);
    SET_ARG(scale, 0, a);
    SET_ARG(scale, 1, b);
    SET_ARG(count, 0, ticks);
    SET_ARG(blend, 0, b);
    SET_ARG(blend, 1, a);
    for (int round = 0; round < ROUNDS; round++) {
        float by = round == 2 && !strcmp(change, "argument") ? 4 : 2;
        SET_ARG(scale, 2, by);
        SET_ARG(blend, 2, round);
        launch(&dev, scale, N);
        launch(&dev, count, N);
        if (round == 1 && !strcmp(change, "extra"))
            CHECK(clFlush(dev.queue));
        launch(&dev, blend, N);
        launch(&dev, count, N);
    }
    if (!strcmp(change, "extra"))
        launch(&dev, count, N);
    size_t from = strcmp(change, "offset") ? 0 : 4, size = sizeof data - 4;
    CHECK(clEnqueueCopyBuffer(dev.queue, a, result, from, 0, size, 0, NULL, NULL));
    CHECK(clFinish(dev.queue));
    read_buffer(&dev, result, size, data);
    close_device(&dev);
    return 0;
}
