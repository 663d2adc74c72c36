/* The kernel of cuda_blocks.c, for a GPU. */
extern "C" __global__ void root(float *values, float step)
{
    values[threadIdx.x] = sqrtf(values[threadIdx.x] + step);
}
