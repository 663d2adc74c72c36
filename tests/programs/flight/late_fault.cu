// The CUDA twin of late_fault.c. -DFIXED cures it.
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

enum { N = 1024, BATCH = 100 };

__global__ void advance(float *u, const float *forcing)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float f = forcing[i];
#ifdef FIXED
    f = fmaxf(f, 0.0f);
#endif
    u[i] = 0.5f * u[i] + sqrtf(f);
}

int main(int argc, char **argv)
{
    static float u[N], forcing[N];
    srand(getpid());
    int bad = argc > 1 ? atoi(argv[1]) : 20000 + rand() % 10000;
    printf("bad step %d\n", bad);
    fflush(stdout);
    float *field, *input;
    if (cudaMalloc(&field, sizeof u) || cudaMalloc(&input, sizeof u))
        return 1;
    cudaMemset(field, 0, sizeof u);
    for (int step = 0; step < bad + BATCH; step++) {
        for (int i = 0; i < N; i++)
            forcing[i] = rand() / (float)RAND_MAX;
        if (step == bad)
            forcing[37] = -1;
        cudaMemcpy(input, forcing, sizeof u, cudaMemcpyHostToDevice);
        advance<<<N / 256, 256>>>(field, input);
        if (step % BATCH < BATCH - 1)
            continue;
        if (cudaMemcpy(u, field, sizeof u, cudaMemcpyDeviceToHost))
            return 1;
        if (u[37] != u[37])
            abort();
    }
}
