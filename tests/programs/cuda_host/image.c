/* The kernels of scenes.c, for the test driver. */
#include <stdlib.h>

#include "kernel.h"

enum { ILLEGAL_ADDRESS = 700 };

int bias[1];

KERNEL(scale, 8, 8, 4)
{
    const struct {
        int *out, *in, factor;
    } *a = arguments;
    if (!a->out)
        return ILLEGAL_ADDRESS;
    /* The variable plays a faulty GPU. */
    a->out[item] = a->factor * a->in[item] + *bias + (item == 5 && getenv("TEST_DRIVER_WRONG"));
    return 0;
}

KERNEL(negate_indirectly, 8)
{
    int *values = **(int **const *)arguments;
    values[item] = -values[item];
    return 0;
}
