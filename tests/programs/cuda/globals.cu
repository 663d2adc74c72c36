// A module's globals lie at other addresses in a replay: by symbol, as an argument, and stored.
#include "check.cuh"

__constant__ int factor;
__device__ int table[N];

__global__ void apply(int *const *out, const int *in) { (*out)[item()] = factor * in[item()]; }

int main()
{
    Values input = random_values(), result(N);
    int *address, **stored;
    CHECK(cudaMemcpyToSymbol(factor, input.data(), sizeof(int)));
    CHECK(cudaMemcpyToSymbol(table, input.data(), BYTES));
    CHECK(cudaGetSymbolAddress(reinterpret_cast<void **>(&address), table));
    CHECK(cudaMalloc(&stored, sizeof address));
    CHECK(cudaMemcpy(stored, &address, sizeof address, cudaMemcpyHostToDevice));
    apply<<<BLOCKS, THREADS>>>(stored, address);
    CHECK(cudaMemcpyFromSymbol(result.data(), table, BYTES));
    EXPECT_EACH(result[i] == input[0] * input[i]);
}
