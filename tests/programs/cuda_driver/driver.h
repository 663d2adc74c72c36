/* A small libcuda for tests on machines without a GPU. Its kernels are host functions, in images
 * that are shared libraries. Streams are threads, so work really is asynchronous.
 * It shows that offtrace's logic holds, and never that CUDA works: `make test-gpu` does that. */
#pragma once
#define _GNU_SOURCE
#include <cuda.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

struct CUfunc_st {
    CUmodule module;
    char *name;
    Kernel *run;
    const size_t *sizes;
};

/* A command in a stream, or a node of a graph. */
typedef struct CUgraphNode_st {
    struct CUgraphNode_st *next, *previous;
    CUgraphNodeType type;
    bool disabled;
    CUDA_KERNEL_NODE_PARAMS kernel;
    unsigned char arguments[256];
    void *pointers[16];
    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS fill;
    CUDA_MEM_ALLOC_NODE_PARAMS memory;
    CUDA_HOST_NODE_PARAMS host;
    CUevent event;
    unsigned long turn;
} Command;

/* streams.c */
extern CUresult sticky_error;
CUresult submit(CUstream stream, Command command);
CUresult drain(CUstream stream);

/* memory.c */
CUresult add_block(CUdeviceptr start, size_t size, CUmemorytype type, bool is_managed);
void free_all_memory(void);
void run_allocation(const CUDA_MEM_ALLOC_NODE_PARAMS *memory, bool exists);
void run_copy(const CUDA_MEMCPY3D *copy);
void run_fill(const CUDA_MEMSET_NODE_PARAMS *fill);

/* modules.c */
void reset_globals(void);
void set_arguments(Command *command, void **pointers);
CUresult run_kernel(const Command *command);
