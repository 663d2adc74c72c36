// Strided copies and fills, in two and three dimensions.
#include "check.cuh"

int main()
{
    constexpr size_t WIDTH = 16 * sizeof(int), ROWS = 16, SLICES = 16;
    Values input = random_values(), result(N);
    cudaPitchedPtr volume;
    const cudaExtent extent = make_cudaExtent(WIDTH, ROWS, SLICES);
    CHECK(cudaMalloc3D(&volume, extent));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(input.data(), WIDTH, WIDTH, ROWS);
    copy.dstPtr = volume;
    copy.extent = extent;
    copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&copy));
    CHECK(cudaMemset2D(volume.ptr, volume.pitch, 0, sizeof(int), ROWS * SLICES));

    int *packed = on_device(result);
    CHECK(cudaMemcpy2D(packed, WIDTH, volume.ptr, volume.pitch, WIDTH, ROWS * SLICES,
                       cudaMemcpyDeviceToDevice));
    scale<<<BLOCKS, THREADS>>>(packed, packed, 5);
    CHECK(cudaMemcpy2D(result.data(), WIDTH, packed, WIDTH, WIDTH, ROWS * SLICES, cudaMemcpyDefault));
    EXPECT_EACH(result[i] == (i % 16 ? 5 * input[i] : 0));
}
