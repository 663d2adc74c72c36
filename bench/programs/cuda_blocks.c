/* cuda_blocks IMAGE COUNT KIND...: see blocks.h. The other kind is `allocations`, each with an event. */
#include <cuda.h>

#include "blocks.h"

#define CHECK(call) ((call) ? fprintf(stderr, "%s failed\n", #call), exit(1) : (void)0)

static CUfunction kernel;
static CUdeviceptr blocks[MOST_BLOCKS];
static CUevent events[MOST_BLOCKS];
static float values[ITEMS];

static void make(int block)
{
    if (owner_of(block) != block)
        return;
    CHECK(cuMemAlloc(&blocks[block], sizeof values));
    CHECK(cuMemcpy(blocks[block], (CUdeviceptr)values, sizeof values));
    CHECK(cuEventCreate(&events[block], 0));
    CHECK(cuEventRecord(events[block], NULL));
}

static void compute(int block, float step)
{
    void *arguments[] = {&blocks[owner_of(block)], &step};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, ITEMS, 1, 1, 0, NULL, arguments, NULL));
}

static void fetch(int block)
{
    CHECK(cuMemcpy((CUdeviceptr)values, blocks[owner_of(block)], sizeof values));
}

static void print_name(int block) { printf("%#llx\n", blocks[owner_of(block)]); }

static void destroy(int block)
{
    if (owner_of(block) != block)
        return;
    CHECK(cuEventDestroy(events[block]));
    CHECK(cuMemFree(blocks[block]));
}

int main(int argc, char **argv)
{
    static char image[1 << 20];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file || !fread(image, 1, sizeof image - 1, file))
        return 2;
    CUcontext context;
    CUmodule module;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, image));
    CHECK(cuModuleGetFunction(&kernel, module, "root"));
    return run_blocks(argc - 2, argv + 2);
}
