/* Objects of every kind from before the first round, in the states that are hard to describe. */
#include "support.h"
#include "../../rounds.h"

static const char source[] =
    "kernel void mix_in(global uint *sum, global const uint *hidden, read_only image2d_t image,\n"
    "                   sampler_t sampler, local uint *scratch, uint16 wide) {\n"
    "    size_t i = get_global_id(0);\n"
    "    scratch[0] = OFFSET;\n"
    "    uint pixel = read_imageui(image, sampler, (int2)(i % 40, i / 32)).x;\n"
    "    sum[i] += hidden[i] + pixel + wide.sf + OFFSET;\n"
    "}\n";

static cl_kernel kernel_from_binary(Device *dev)
{
    cl_program first = build_source(dev, STEP_SOURCE, NULL);
    size_t size = QUERY(size_t, clGetProgramInfo, first, CL_PROGRAM_BINARY_SIZES);
    const unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(first, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program program =
        CREATE(clCreateProgramWithBinary, dev->context, 1, &dev->id, &size, &binary, NULL);
    build_program(dev, program, NULL);
    return CREATE(clCreateKernel, program, "step_all");
}

int main(void)
{
    Device plain = open_device(), dev = with_new_queue(&plain, CL_QUEUE_PROFILING_ENABLE);
    cl_kernel mix = build_kernel(&dev, source, "mix_in", "-DOFFSET=11");
    cl_kernel step = kernel_from_binary(&dev);

    Block halves[2] = {random_block(), random_block()}, secret = random_block();
    Block pixels = random_block(), sum = halves[1];
    cl_mem whole = new_buffer(&dev, sizeof halves, halves);
    cl_mem part = CREATE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                         &(cl_buffer_region){sizeof sum, sizeof sum});
    cl_mem hidden = CREATE(clCreateBuffer, dev.context, CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR,
                           sizeof secret, &secret);
    cl_mem image = CREATE(clCreateImage, dev.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                          &(cl_image_format){CL_R, CL_UNSIGNED_INT32},
                          &(cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 32, .image_height = 32}, &pixels);
    cl_sampler sampler =
        CREATE(clCreateSampler, dev.context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST);
    cl_mem staging = new_buffer(&dev, sizeof sum, NULL);
    cl_event last = NULL;
    Block *mapped = NULL, staged;
    for (int i = 0; i < 1000; i++)
        CHECK(clRetainMemObject(hidden));
    int spare_references = 1000;
    do {
        if (mapped) { /* it was mapped, and the event was made, in the round before */
            staged = *mapped = random_block();
            CHECK(clEnqueueUnmapMemObject(dev.queue, staging, mapped, 1, &last, NULL));
            step_buffer(&dev, step, staging);
            expect_buffer(&dev, staging, stepped(staged));
            EXPECT(QUERY(cl_ulong, clGetEventProfilingInfo, last, CL_PROFILING_COMMAND_END));
            CHECK(clReleaseEvent(last));
        }
        if (spare_references-- > 0)
            CHECK(clReleaseMemObject(hidden));
        cl_uint16 wide = {.sf = random_uint()};
        SET_ARG(mix, 0, part);
        SET_ARG(mix, 1, hidden);
        SET_ARG(mix, 2, image);
        SET_ARG(mix, 3, sampler);
        CHECK(clSetKernelArg(mix, 4, 64, NULL));
        SET_ARG(mix, 5, wide);
        launch_after(dev.queue, mix, NULL, &last);
        for (int i = 0; i < WORDS; i++) {
            int x = i % 40 < 32 ? i % 40 : 31;
            sum.word[i] += secret.word[i] + pixels.word[i / 32 * 32 + x] + wide.sf + 11;
        }
        Block seen[2];
        read_buffer(&dev, whole, sizeof seen, seen);
        expect_block(&seen[0], halves[0]);
        expect_block(&seen[1], sum);
        mapped = CREATE(clEnqueueMapBuffer, dev.queue, staging, CL_TRUE,
                        CL_MAP_WRITE_INVALIDATE_REGION, 0, sizeof sum, NO_EVENTS);
    } while (next_round());
    return 0;
}
