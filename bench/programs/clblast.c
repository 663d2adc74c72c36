/* clblast PLATFORM SIDE STEPS: subspace iteration with CLBlast. Each step multiplies two square
 * matrices, reads the product's norm back and scales by it. */
#include "bench.h"

enum { ROW_MAJOR = 101, AS_IT_IS = 111 };

int CLBlastSgemm(int layout, int transpose_a, int transpose_b, size_t m, size_t n, size_t k,
                 float alpha, cl_mem a, size_t a_offset, size_t a_stride, cl_mem b, size_t b_offset,
                 size_t b_stride, float beta, cl_mem c, size_t c_offset, size_t c_stride,
                 cl_command_queue *queue, cl_event *event);
int CLBlastSnrm2(size_t n, cl_mem norm, size_t norm_offset, cl_mem x, size_t x_offset,
                 size_t x_stride, cl_command_queue *queue, cl_event *event);

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    Device dev = open_platform(argv[1]);
    size_t n = atoi(argv[2]), bytes = n * n * sizeof(float);
    float *values = malloc(bytes);
    for (size_t i = 0; i < n * n; i++)
        values[i] = drand48();
    cl_mem matrix = new_buffer(&dev, bytes, values), vectors[2];
    for (int i = 0; i < 2; i++)
        vectors[i] = new_buffer(&dev, bytes, values);
    float norm = 1;
    cl_mem norm_buffer = new_buffer(&dev, sizeof norm, &norm);
    for (int step = 0; step < atoi(argv[3]); step++) {
        cl_mem from = vectors[step % 2], to = vectors[1 - step % 2];
        CHECK(CLBlastSgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, n, n, n, 1 / norm, matrix, 0, n, from, 0,
                           n, 0, to, 0, n, &dev.queue, NULL));
        CHECK(CLBlastSnrm2(n * n, norm_buffer, 0, to, 0, 1, &dev.queue, NULL));
        read_buffer(&dev, norm_buffer, sizeof norm, &norm);
    }
    printf("%g\n", norm);
    close_device(&dev);
}
