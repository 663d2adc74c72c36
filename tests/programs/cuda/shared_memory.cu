// Kernels use managed, pinned and registered memory directly, and through pointers stored in it.
#include "check.cuh"

struct Inputs {
    const int *pinned, *registered;
};

__managed__ int bias;

__global__ void combine(int *out, const Inputs *in)
{
    out[item()] += in->pinned[item()] + in->registered[item()] + bias;
}

int main()
{
    Values first = random_values(), registered = random_values();
    int *out, *pinned;
    Inputs *inputs;
    CHECK(cudaMallocManaged(&out, BYTES));
    CHECK(cudaMallocManaged(&inputs, sizeof *inputs));
    CHECK(cudaMallocHost(&pinned, BYTES));
    CHECK(cudaHostRegister(registered.data(), BYTES, cudaHostRegisterDefault));
    *inputs = {pinned, registered.data()};
    CHECK(cudaMemset(out, 0, BYTES));
    CHECK(cudaDeviceSynchronize());
    for (int round = 1; round <= 2; round++) {
        bias = round;
        for (int i = 0; i < N; i++)
            pinned[i] = round * first[i];
        combine<<<BLOCKS, THREADS>>>(out, inputs);
        CHECK(cudaDeviceSynchronize());
    }
    EXPECT_EACH(out[i] == 3 * first[i] + 2 * registered[i] + 3);
}
