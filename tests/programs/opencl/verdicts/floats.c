/* A float kernel for testing tolerances. Macros defined when the kernel is built change it (on
 * PoCL, through POCL_EXTRA_BUILD_FLAGS), and the program's own check then fails:
 *
 *   NUDGE  every number is 3 ulp larger, under 4e-7 of its value, and the NaNs have other bits
 *   WRONG  every number is doubled
 *   SKIP   nothing is written
 *
 * Of the 1024 results, 64 are NaN and 960 are numbers from 1.5 to 1500.
 */
#include "../support.h"
#include <math.h>

static const char *source =
    "kernel void scale(global const float *in, global float *out) {\n"
    "    size_t i = get_global_id(0);\n"
    "    float value = i % 16 ? in[i] * 1.5f : as_float(0x7fc00000);\n"
    "#ifdef NUDGE\n"
    "    value = as_float(as_uint(value) + 3);\n"
    "#endif\n"
    "#ifdef WRONG\n"
    "    value *= 2;\n"
    "#endif\n"
    "#ifndef SKIP\n"
    "    out[i] = value;\n"
    "#endif\n"
    "}\n";

int main(void)
{
    static float input[WORDS], result[WORDS];
    for (int i = 0; i < WORDS; i++)
        input[i] = 1 + random_uint() % 1000;

    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, source, "scale", NULL);
    cl_mem in = new_buffer(&dev, sizeof input, input), out = new_buffer(&dev, sizeof result, NULL);
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    launch(&dev, kernel, WORDS);
    read_buffer(&dev, out, sizeof result, result);
    for (int i = 0; i < WORDS; i++)
        EXPECT(i % 16 ? result[i] == input[i] * 1.5f : isnan(result[i]));

    CHECK(clReleaseMemObject(in));
    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
