// Shared by the programs that nvcc builds. Inputs differ in every run, so a replay matches only if
// they were captured.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define EXPECT(condition)                                                          \
    do {                                                                           \
        if (!(condition)) {                                                        \
            fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                               \
        }                                                                          \
    } while (0)
#define CHECK(call) EXPECT((call) == 0)
#define EXPECT_EACH(condition) \
    for (int i = 0; i < N; i++) \
    EXPECT(condition)

constexpr int N = 4096, THREADS = 128, BLOCKS = N / THREADS;
constexpr size_t BYTES = N * sizeof(int);

using Values = std::vector<int>;

inline Values random_values()
{
    std::mt19937 engine(std::random_device{}());
    Values values(N);
    for (int &value : values)
        value = 1 + engine() % 1000;
    return values;
}

inline int *on_device(const Values &values)
{
    int *copy;
    CHECK(cudaMalloc(&copy, BYTES));
    CHECK(cudaMemcpy(copy, values.data(), BYTES, cudaMemcpyHostToDevice));
    return copy;
}

inline Values from_device(const int *memory)
{
    Values values(N);
    CHECK(cudaMemcpy(values.data(), memory, BYTES, cudaMemcpyDeviceToHost));
    return values;
}

__device__ inline int item() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void scale(int *out, const int *in, int factor) { out[item()] = factor * in[item()]; }
