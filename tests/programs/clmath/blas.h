/* The part of clAmdBlas and clBLAS that is traced. No package has either. */
#pragma once
#include <CL/cl.h>

typedef enum { clblasSuccess, clblasInvalidDim = -1017 } clblasStatus;
typedef enum { clblasRowMajor, clblasColumnMajor } clblasOrder;
typedef enum { clblasNoTrans, clblasTrans, clblasConjTrans } clblasTranspose;

#define GEMM(name, Scalar)                                                                      \
    clblasStatus name(clblasOrder order, clblasTranspose transA, clblasTranspose transB,        \
                      size_t M, size_t N, size_t K, Scalar alpha, cl_mem A, size_t offA,        \
                      size_t lda, cl_mem B, size_t offB, size_t ldb, Scalar beta, cl_mem C,     \
                      size_t offC, size_t ldc, cl_uint numCommandQueues,                        \
                      cl_command_queue *commandQueues, cl_uint numEventsInWaitList,             \
                      const cl_event *eventWaitList, cl_event *events)

#define EACH_GEMM(X)                                                  \
    X(clAmdBlasSgemmEx, cl_float) X(clblasSgemm, cl_float)            \
    X(clAmdBlasDgemmEx, cl_double) X(clblasDgemm, cl_double)          \
    X(clAmdBlasCgemmEx, cl_float2) X(clblasCgemm, cl_float2)          \
    X(clAmdBlasZgemmEx, cl_double2) X(clblasZgemm, cl_double2)

#define DECLARE(name, Scalar) GEMM(name, Scalar);
EACH_GEMM(DECLARE)
clblasStatus clAmdBlasSetup(void), clblasSetup(void);
void clAmdBlasTeardown(void), clblasTeardown(void);
