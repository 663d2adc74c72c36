/* The OpenCL benchmarks take a platform's number and then counts. */
#pragma once
#include "common.h"

static inline Device open_platform(const char *number)
{
    setenv("SAMPLE_PLATFORM", number, 1);
    return open_device();
}

static inline cl_kernel build_adder(Device *dev)
{
    const char *source = "kernel void add(global int *sums, int step)"
                         "{ sums[get_global_id(0)] += step; }";
    return build_kernel(dev, source, "add", NULL);
}
