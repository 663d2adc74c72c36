/* How an image for the test driver declares a kernel. */
#pragma once
#include <stddef.h>

/* It is called once for each thread of the grid. A result other than 0 is a fault's CUresult. */
typedef int Kernel(const void *arguments, size_t item);

/* `sizes` lists those of the parameters, which are packed as in a struct. */
#define KERNEL(name, ...)                             \
    const size_t name##_sizes[] = {__VA_ARGS__, 0};   \
    int name(const void *arguments, size_t item)
