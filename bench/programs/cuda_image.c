/* The kernel of cuda_blocks.c, for the CUDA driver of the tests. */
#include "kernel.h"

KERNEL(root, 8, 4)
{
    const struct {
        float *values, step;
    } *a = arguments;
    a->values[item] = __builtin_sqrtf(a->values[item] + a->step);
    return 0;
}
