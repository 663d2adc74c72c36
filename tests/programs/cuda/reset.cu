// A variable that only kernels use. A window must find it, and a reset gives it its first value.
#include "check.cuh"

__device__ int rounds;

__global__ void add_rounds(int *values) { values[item()] += rounds; }
__global__ void count_round() { rounds++; }

int main()
{
    for (int life = 0; life < 3; life++) {
        Values input = random_values();
        int *values = on_device(input);
        for (int round = 0; round < 4; round++) {
            count_round<<<1, 1>>>();
            add_rounds<<<BLOCKS, THREADS>>>(values);
        }
        Values result = from_device(values);
        EXPECT_EACH(result[i] == input[i] + 1 + 2 + 3 + 4);
        CHECK(cudaDeviceReset());
    }
}
