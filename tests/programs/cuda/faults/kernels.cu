// One planted fault for each mode, and `none` with their mended twins. A comment that names the
// mode marks the line inside the kernel.
#include <string>

#include "../check.cuh"

__global__ void copy_some(int *out, const int *in, int count)
{
    if (item() < count)
        out[item()] = in[item()]; // overrun, wild
}

__global__ void add_next(int *out, const int *in, int last)
{
    out[item()] = in[item()] + in[min(item() + 1, last)]; // read_past
}

__global__ void reverse(int *values, bool waits, int shift)
{
    __shared__ int tile[THREADS];
    tile[threadIdx.x + shift] = values[item()]; // race, shared_overrun
    if (waits)
        __syncthreads();
    values[item()] = tile[THREADS - 1 - threadIdx.x];
}

__global__ void negate_range(int *begin, int *end)
{
    for (int *value = begin + item(); value < end; value += N)
        *value = -*value;
}

__device__ int tickets;

__global__ void append(int *out) { out[atomicAdd(&tickets, 1)] = 7; }

int main(int count, char **words)
{
    const std::string mode = count > 1 ? words[1] : "none";
    int *a = on_device(random_values()), *b = on_device(random_values()), *unwritten;
    CHECK(cudaMalloc(&unwritten, BYTES));
    copy_some<<<BLOCKS + 1, THREADS>>>(a, b, N);
    if (mode == "overrun")
        copy_some<<<BLOCKS + 1, THREADS>>>(a + 12, b, N);
    if (mode == "wild")
        copy_some<<<BLOCKS, THREADS>>>(a + (1ull << 36), b, N);
    if (mode == "big_block")
        copy_some<<<1, N>>>(a, b, N);
    if (mode == "long_copy")
        cudaMemset(unwritten, 0, 1 << 30);
    add_next<<<BLOCKS, THREADS>>>(b, mode == "unwritten" ? unwritten : a, N - (mode != "read_past"));
    reverse<<<BLOCKS, THREADS>>>(b, mode != "race", mode == "shared_overrun" ? 8 : 0);
    negate_range<<<BLOCKS, THREADS>>>(a, a + N);
    append<<<BLOCKS, THREADS>>>(unwritten);
    if (cudaDeviceSynchronize() == cudaSuccess)
        from_device(a), from_device(b), from_device(unwritten);
}
