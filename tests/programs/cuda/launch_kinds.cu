// A cooperative launch, one with clusters where the GPU has them, and one with much shared memory.
#include <cooperative_groups.h>

#include "check.cuh"

__global__ void reverse(int *values)
{
    int mine = values[N - 1 - item()];
    cooperative_groups::this_grid().sync();
    values[item()] = mine;
}

__global__ void add_cluster_size(int *values)
{
#if __CUDA_ARCH__ >= 900
    values[item()] += cooperative_groups::this_cluster().num_blocks();
#endif
}

__global__ void double_far_away(int *values, int place)
{
    extern __shared__ int room[];
    room[place + threadIdx.x] = values[item()];
    __syncthreads();
    values[item()] += room[place + threadIdx.x];
}

int main()
{
    Values input = random_values();
    int *values = on_device(input), has_clusters;
    void *arguments[] = {&values};
    CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void *>(reverse), BLOCKS, THREADS, arguments));

    CHECK(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0));
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {4, 1, 1};
    cudaLaunchConfig_t config = {BLOCKS, THREADS, 0, nullptr, &cluster, 1};
    if (has_clusters)
        CHECK(cudaLaunchKernelEx(&config, add_cluster_size, values));

    constexpr int SHARED = 60000;
    CHECK(cudaFuncSetAttribute(double_far_away, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED));
    double_far_away<<<BLOCKS, THREADS, SHARED>>>(values, 14000);
    Values result = from_device(values);
    EXPECT_EACH(result[i] == 2 * (input[N - 1 - i] + 4 * has_clusters));
}
