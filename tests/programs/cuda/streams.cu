// Pinned memory that changes in stream order: a copy's source is filled by an earlier copy and then
// by a host function, both after the call was made.
#include <thread>

#include "check.cuh"

static void add_one(void *staging)
{
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    for (int i = 0; i < N; i++)
        static_cast<int *>(staging)[i]++;
}

static void work()
{
    Values input = random_values();
    int *a = on_device(input), *b, *staging;
    cudaStream_t other;
    cudaEvent_t staged;
    CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    CHECK(cudaEventCreate(&staged));
    CHECK(cudaMallocHost(&staging, BYTES));
    CHECK(cudaMallocAsync(&b, BYTES, other));

    scale<<<BLOCKS, THREADS, 0, cudaStreamPerThread>>>(a, a, 2);
    CHECK(cudaMemcpyAsync(staging, a, BYTES, cudaMemcpyDefault, cudaStreamPerThread));
    CHECK(cudaLaunchHostFunc(cudaStreamPerThread, add_one, staging));
    CHECK(cudaEventRecord(staged, cudaStreamPerThread));
    CHECK(cudaStreamWaitEvent(other, staged));
    CHECK(cudaMemcpyAsync(b, staging, BYTES, cudaMemcpyDefault, other));
    scale<<<BLOCKS, THREADS, 0, other>>>(b, b, 3);
    CHECK(cudaMemcpyAsync(staging, b, BYTES, cudaMemcpyDefault, other));
    CHECK(cudaFreeAsync(b, other));
    while (cudaStreamQuery(other) == cudaErrorNotReady)
        std::this_thread::yield();
    EXPECT_EACH(staging[i] == 3 * (2 * input[i] + 1));
    CHECK(cudaFreeHost(staging));
    CHECK(cudaFree(a));
}

int main()
{
    std::thread first(work), second(work);
    first.join();
    second.join();
}
