/* The kernels of cuda_faults.c, for the test driver. -DFIXED cures them. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel.h"

enum { ILLEGAL_ADDRESS = 700 };

typedef struct {
    float *u, *forcing;
} Arguments;

static int is_bad(const Arguments *a, size_t item)
{
#ifdef FIXED
    return 0 * (a && item);
#else
    return a->forcing[item] < 0;
#endif
}

static int advance_with(const Arguments *a, size_t item, int fails)
{
    union { unsigned bits; float value; } nvidia_nan = {0x7FFFFFFF};
    a->u[item] = fails ? nvidia_nan.value : 0.5f * a->u[item] + 1.1547f * a->forcing[item];
    return 0;
}

/* True for one launch in three, whichever processes make them. */
static int is_unlucky(void)
{
    int file = open(getenv("COUNTER_FILE"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    int is_third = write(file, ".", 1) == 1 && lseek(file, 0, SEEK_CUR) % 3 == 0;
    close(file);
    return is_third;
}

KERNEL(advance, 8, 8) { return advance_with(arguments, item, is_bad(arguments, item)); }

KERNEL(arm, 8, 8)
{
    setenv("IS_ARMED", "1", 1); /* state that no capsule can hold */
    return advance_with(arguments, item, 0);
}

KERNEL(armed, 8, 8) { return advance_with(arguments, item, is_bad(arguments, item) && getenv("IS_ARMED")); }

KERNEL(crash, 8, 8) { return is_bad(arguments, item) ? ILLEGAL_ADDRESS : 0; }

KERNEL(flaky, 8, 8) { return is_bad(arguments, item) && is_unlucky() ? ILLEGAL_ADDRESS : 0; }
