/* Exports the old names. Its "products" leave alpha and beta in C, so that the caller can see
 * that they came through. The FFT names are clFFT's own inline wrappers, made real. */
#define CL_TARGET_OPENCL_VERSION 120
#include "blas.h"

#define __inline
#include <clAmdFft.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define DEFINE(name, Scalar)                                                                \
    GEMM(name, Scalar)                                                                      \
    {                                                                                       \
        Scalar both[] = {alpha, beta};                                                      \
        if (!M)                                                                             \
            return clblasInvalidDim;                                                        \
        return clEnqueueFillBuffer(*commandQueues, C, both, sizeof both, offC, sizeof both, \
                                   numEventsInWaitList, eventWaitList, events);             \
    }
EACH_GEMM(DEFINE)

static volatile int users;

clblasStatus clAmdBlasSetup(void) { return users++, clblasSuccess; }
clblasStatus clblasSetup(void) { return users++, clblasSuccess; }
void clAmdBlasTeardown(void) { users--; }
void clblasTeardown(void) { users--; }
