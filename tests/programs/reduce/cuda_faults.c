/* `cuda_faults IMAGE KERNEL STEP`: late_fault.cu for the test driver, with a choice of faults. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) ((call) == CUDA_SUCCESS ? (void)0 : exit(1))

enum { N = 64, THREADS = 64, BATCH = 100 };

static CUmodule module;
static CUdeviceptr field, input;

static CUfunction kernel_named(const char *name)
{
    CUfunction kernel;
    CHECK(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

static void launch(CUfunction kernel)
{
    void *arguments[] = {&field, &input};
    CHECK(cuLaunchKernel(kernel, N / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL));
}

int main(int count, char **words)
{
    static char image[1 << 20];
    static float u[N], forcing[N];
    CUcontext context;
    FILE *file = count == 4 ? fopen(words[1], "rb") : NULL;
    if (!file || !fread(image, 1, sizeof image, file))
        return 2;
    int bad = atoi(words[3]);
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, image));
    CHECK(cuMemAlloc(&field, sizeof u));
    CHECK(cuMemAlloc(&input, sizeof u));
    CHECK(cuMemcpy(field, (CUdeviceptr)u, sizeof u));
    CUfunction kernel = kernel_named(words[2]);
    for (int step = 0; step < bad + BATCH; step++) {
        if (step % 10 == 0 || step == bad || step == bad + 1) {
            for (int i = 0; i < N; i++)
                forcing[i] = step == bad && i == 37 ? -1 : 1 + (step + i) % 1000;
            CHECK(cuMemcpy(input, (CUdeviceptr)forcing, sizeof u));
        }
        if (step == bad / 3 && !strcmp(words[2], "armed"))
            launch(kernel_named("arm"));
        launch(kernel);
        if (step % BATCH < BATCH - 1)
            continue;
        CHECK(cuMemcpy((CUdeviceptr)u, field, sizeof u));
        if (u[37] != u[37])
            abort();
    }
}
