/* Calls with inaccessible pointers and huge counts, each with a fault that the driver finds before
 * it follows them. A recorder must not follow them either, nor read outputs that were not written.
 */
#include "support.h"

#define FAILS(call) EXPECT((call) != CL_SUCCESS)

#define MAKES_NOTHING(function, ...)                                        \
    do {                                                                    \
        cl_int status;                                                      \
        EXPECT(!function(__VA_ARGS__, &status) && status != CL_SUCCESS);    \
    } while (0)

static const size_t huge = (size_t)1 << 60;
static const cl_uint many = 0x7fffffff;

static void misuse_memory(Device *dev, cl_mem buffer, void *wild)
{
    size_t zero[3] = {0}, vast[3] = {1 << 20, 1 << 20, 1 << 20};
    MAKES_NOTHING(clCreateBuffer, dev->context, CL_MEM_COPY_HOST_PTR, huge, wild);
    MAKES_NOTHING(clCreateBuffer, dev->context, CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR, 64, wild);
    MAKES_NOTHING(clCreateBuffer, dev->context, CL_MEM_READ_WRITE, 64, wild);
    MAKES_NOTHING(clCreateSubBuffer, NULL, 0, CL_BUFFER_CREATE_TYPE_REGION, wild);
    MAKES_NOTHING(clCreateImage, NULL, CL_MEM_COPY_HOST_PTR, wild, wild, wild);
    MAKES_NOTHING(clEnqueueMapBuffer, dev->queue, buffer, CL_TRUE, CL_MAP_READ, 0, huge, NO_EVENTS);
    FAILS(clEnqueueWriteBuffer(dev->queue, buffer, CL_FALSE, huge, 64, wild, 0, NULL, wild));
    FAILS(clEnqueueReadBuffer(dev->queue, buffer, CL_FALSE, 0, huge, wild, 0, NULL, wild));
    FAILS(clEnqueueWriteBufferRect(dev->queue, buffer, CL_TRUE, zero, zero, vast, 0, 0, 0, 0, wild,
                                   NO_EVENTS));
    FAILS(clEnqueueReadBufferRect(NULL, buffer, CL_TRUE, wild, wild, wild, 0, 0, 0, 0, wild, many,
                                  wild, wild));
    FAILS(clEnqueueFillBuffer(dev->queue, buffer, wild, huge, 0, 64, NO_EVENTS));
    FAILS(clEnqueueUnmapMemObject(dev->queue, buffer, wild, NO_EVENTS));
    FAILS(clEnqueueMigrateMemObjects(NULL, many, wild, 0, NO_EVENTS));
    FAILS(clEnqueueMarkerWithWaitList(dev->queue, 0, wild, NULL));
    FAILS(clEnqueueMarkerWithWaitList(NULL, many, wild, wild));
    FAILS(clGetMemObjectInfo(buffer, 0xdead, huge, wild, NULL));
    FAILS(clWaitForEvents(0, wild));
}

static void misuse_programs(Device *dev, cl_kernel kernel, void *wild)
{
    MAKES_NOTHING(clCreateProgramWithSource, dev->context, 0, wild, wild);
    MAKES_NOTHING(clCreateProgramWithSource, NULL, many, wild, wild);
    MAKES_NOTHING(clCreateProgramWithBinary, NULL, many, wild, wild, wild, wild);
    MAKES_NOTHING(clCreateCommandQueueWithProperties, NULL, dev->id, wild);
    MAKES_NOTHING(clCreateKernel, NULL, wild);
    FAILS(clBuildProgram(NULL, many, wild, wild, NULL, NULL));
    FAILS(clCompileProgram(NULL, many, wild, wild, many, wild, wild, NULL, NULL));
    FAILS(clCreateKernelsInProgram(NULL, many, wild, wild));
    FAILS(clSetKernelArg(kernel, many, sizeof(cl_mem), wild));
    FAILS(clSetKernelArg(kernel, many, huge, wild));
    FAILS(clEnqueueNDRangeKernel(dev->queue, kernel, many, wild, wild, wild, 0, NULL, wild));
    FAILS(clEnqueueNDRangeKernel(NULL, kernel, 3, wild, wild, wild, many, wild, wild));
}

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    SET_ARG(kernel, 0, buffer);

    /* Inaccessible, never mapped, and outside the address space. */
    void *pointers[] = {new_pages(PAGE, PROT_NONE), (void *)16, (void *)0xdeadbeefdeadbee0};
    for (size_t i = 0; i < COUNT(pointers); i++) {
        misuse_memory(&dev, buffer, pointers[i]);
        misuse_programs(&dev, kernel, pointers[i]);
    }
    launch(&dev, kernel, WORDS);
    expect_buffer(&dev, buffer, stepped(input));

    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
