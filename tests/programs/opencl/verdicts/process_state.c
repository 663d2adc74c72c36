/* A kernel that depends on its process. Oclgrind computes in the program's floating-point mode.
 * With an argument, the kernel needs 16 MB of the stack of one of PoCL's threads. */
#include "../support.h"
#include <xmmintrin.h>

enum { FLUSH_DENORMALS = 0x8040 };

static const char *source = "kernel void shrink(global float *x) {\n"
                            "    volatile float large[COUNT];\n"
                            "    for (int i = COUNT - 1; i >= 0; i--)\n"
                            "        large[i] = *x * 1e-20f;\n"
                            "    *x = large[0] * 1e-20f;\n"
                            "}\n";

int main(int argc, char **argv)
{
    (void)argv;
    _mm_setcsr(_mm_getcsr() | FLUSH_DENORMALS);
    float x = 1;
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, source, "shrink", argc > 1 ? "-DCOUNT=4000000" : "-DCOUNT=1");
    cl_mem buffer = new_buffer(&dev, sizeof x, &x);
    SET_ARG(kernel, 0, buffer);
    launch(&dev, kernel, 1);
    read_buffer(&dev, buffer, sizeof x, &x);
    return 0;
}
