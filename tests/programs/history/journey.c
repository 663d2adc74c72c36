/* One value goes through every kind of command, and another buffer is stirred many times. */
#include "common.h"

enum { SIDE = 8, N = SIDE * SIDE, BYTES = N * sizeof(cl_int), STIRS = 60 };

static const char *source =
    "kernel void stir(global int *data) { data[get_global_id(0)] += 1; }\n"
    "kernel void peek(global int *in, global int *out) { vstore2(vload2(0, in), 0, out); }\n"
    "kernel void mark(global uchar *bytes) { bytes[get_global_id(0)] = 203; }\n"
    "kernel void spoil(write_only image2d_t to) { write_imagef(to, (int2)(5, 3), (float4)NAN); }\n";

static void run(Device *dev, cl_program program, const char *name, cl_mem a, cl_mem b, size_t items)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    SET_ARG(kernel, 0, a);
    if (b)
        SET_ARG(kernel, 1, b);
    launch(dev, kernel, items);
    CHECK(clReleaseKernel(kernel));
}

int main(void)
{
    Device dev = open_device();
    cl_command_queue queue = dev.queue;
    cl_program program = build_source(&dev, source, "");
    cl_int values[N], seven = 7, *mapped;
    for (int i = 0; i < N; i++)
        values[i] = 100 * i;
    cl_mem first = new_buffer(&dev, BYTES, values), second = new_buffer(&dev, BYTES, NULL);
    cl_mem last = new_buffer(&dev, BYTES, NULL), busy = new_buffer(&dev, BYTES, values);
    cl_mem bytes = new_buffer(&dev, N, NULL);
    const cl_buffer_region upper = {BYTES / 2, BYTES / 2};
    cl_mem half = CREATE(clCreateSubBuffer, first, 0, CL_BUFFER_CREATE_TYPE_REGION, &upper);
    const cl_image_format format = {CL_R, CL_SIGNED_INT32};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_mem image = CREATE(clCreateImage, dev.context, 0, &format, &shape, NULL);

    /* Element 42 of `first` becomes 19 of `second`, pixel (3, 2), and 20 of `last`. */
    run(&dev, program, "stir", half, NULL, N / 2);
    run(&dev, program, "peek", first, last, 1);
    CHECK(clEnqueueFillBuffer(queue, second, &seven, sizeof seven, 0, BYTES, 0, NULL, NULL));
    const size_t from[] = {4, 4, 0}, to[] = {8, 1, 0}, box[] = {12, 3, 1}, row = 4 * SIDE;
    CHECK(clEnqueueCopyBufferRect(queue, first, second, from, to, box, row, 0, row, 0, 0, NULL, NULL));
    run(&dev, program, "stir", first, NULL, N); /* too late to count */
    const size_t origin[3] = {0}, all[] = {SIDE, SIDE, 1};
    CHECK(clEnqueueCopyBufferToImage(queue, second, image, 0, origin, all, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, origin, all, 0, 0, values, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(queue, last, CL_TRUE, 4, BYTES - 4, values, 0, NULL, NULL));
    mapped = CREATE(clEnqueueMapBuffer, queue, last, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, BYTES,
                    0, NULL, NULL);
    mapped[20] *= 2;
    CHECK(clEnqueueUnmapMemObject(queue, last, mapped, 0, NULL, NULL));

    cl_event gate = CREATE(clCreateUserEvent, dev.context);
    CHECK(clEnqueueFillBuffer(queue, last, &seven, sizeof seven, 80, 4, 1, &gate, NULL));
    run(&dev, program, "stir", last, NULL, N);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));

    run(&dev, program, "mark", bytes, NULL, N);
    for (int i = 0; i < STIRS; i++)
        run(&dev, program, "stir", busy, NULL, N);
    const cl_image_format floats = {CL_R, CL_FLOAT};
    run(&dev, program, "spoil", CREATE(clCreateImage, dev.context, 0, &floats, &shape, NULL), NULL, 1);
    read_buffer(&dev, last, BYTES, values);
    EXPECT(values[20] == 8);
    return 0;
}
