// Heat spreads along a rod. Build: nvcc -g -arch=native diffuse.cu -o diffuse
#include <cstdio>
#include <utility>
#include <vector>

constexpr int CELLS = 1 << 16, THREADS = 256, STEPS = 20;

__global__ void diffuse(float *next, const float *now, float rate)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float left = now[max(i - 1, 0)], right = now[min(i + 1, CELLS - 1)];
    next[i] = now[i] + rate * (left - 2 * now[i] + right);
}

int main()
{
    std::vector<float> rod(CELLS);
    const size_t bytes = CELLS * sizeof(float);
    rod[CELLS / 2] = 1000;

    float *now, *next;
    cudaMalloc(&now, bytes);
    cudaMalloc(&next, bytes);
    cudaMemcpy(now, rod.data(), bytes, cudaMemcpyHostToDevice);
    for (int step = 0; step < STEPS; step++) {
        diffuse<<<CELLS / THREADS, THREADS>>>(next, now, 0.25f);
        std::swap(now, next);
    }
    if (cudaError_t error = cudaMemcpy(rod.data(), now, bytes, cudaMemcpyDeviceToHost)) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    printf("the middle has cooled to %.1f\n", rod[CELLS / 2]);
    cudaFree(now);
    cudaFree(next);
}
