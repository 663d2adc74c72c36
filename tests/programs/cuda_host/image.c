/* The kernels of scenes.c, for the test driver. */
#include <stdlib.h>

#include "kernel.h"

enum { ILLEGAL_ADDRESS = 700 };

#ifndef EXTRA
#define EXTRA 0
#endif

int bias[1];

KERNEL(scale, 8, 8, 4)
{
    const struct {
        int *out, *in, factor;
    } *a = arguments;
    if (!a->out)
        return ILLEGAL_ADDRESS;
    /* The variable plays a faulty GPU. */
    a->out[item] = a->factor * a->in[item] + *bias + EXTRA + (item == 5 && getenv("TEST_DRIVER_WRONG"));
    return 0;
}

KERNEL(copy_at, 8, 8, 8, 8)
{
    const struct {
        int *out, *in;
        size_t offset, unused;
    } *a = arguments;
    a->out[a->offset / sizeof(int) + item] = a->in[item];
    return 0;
}

KERNEL(negate_indirectly, 8)
{
    int *values = **(int **const *)arguments;
    values[item] = -values[item];
    return 0;
}

/* The range's end may be where another allocation starts. */
KERNEL(negate_range, 8, 8)
{
    int *const *range = arguments;
    for (int *value = range[0] + item; value < range[1]; value += 2048)
        *value = -*value;
    return 0;
}

/* Stores the roots of floats as bfloat16. A NaN is as NVIDIA's GPUs make it. */
KERNEL(root, 8, 8)
{
    const struct {
        unsigned short *out;
        float *in;
    } *a = arguments;
    union { float value; unsigned bits; } root = {1};
    for (int step = 0; step < 20; step++)
        root.value = (root.value + a->in[item] / root.value) / 2;
    a->out[item] = a->in[item] < 0 ? 0x7FFF : root.bits >> 16;
    return 0;
}

KERNEL(ncclDevKernel_AllReduce, 8)
{
    (*(int *const *)arguments)[item] *= 2;
    return 0;
}
