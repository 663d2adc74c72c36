/* A query of every kind of object, and a retain of each. A replayer must accept answers that
 * differ between runs (times, handles, limits), and keep an object until its last release.
 */
#include "support.h"

static void query_platform(Device *dev)
{
    size_t size;
    CHECK(clGetPlatformInfo(dev->platform, CL_PLATFORM_NAME, 0, NULL, &size));
    char name[size];
    CHECK(clGetPlatformInfo(dev->platform, CL_PLATFORM_NAME, size, name, NULL));
    EXPECT(strlen(name) == size - 1);
    EXPECT(QUERY(cl_platform_id, clGetDeviceInfo, dev->id, CL_DEVICE_PLATFORM) == dev->platform);
    EXPECT(QUERY(cl_uint, clGetContextInfo, dev->context, CL_CONTEXT_NUM_DEVICES) == 1);
    EXPECT(QUERY(cl_device_id, clGetCommandQueueInfo, dev->queue, CL_QUEUE_DEVICE) == dev->id);
}

static void query_kernel(Device *dev, cl_program program, cl_kernel kernel)
{
    char name[16];
    EXPECT(QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_NUM_KERNELS) == 1);
    EXPECT(QUERY(cl_uint, clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS) == 1);
    EXPECT(QUERY(size_t, clGetKernelWorkGroupInfo, kernel, dev->id, CL_KERNEL_WORK_GROUP_SIZE) > 0);
    CHECK(clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_NAME, sizeof name, name, NULL));
    EXPECT(strcmp(name, "data") == 0);
}

int main(void)
{
    Device plain = open_device(), dev = with_new_queue(&plain, CL_QUEUE_PROFILING_ENABLE);
    require_images(&dev);
    cl_program program = build_source(&dev, STEP_SOURCE, "-cl-kernel-arg-info");
    cl_kernel kernel = CREATE(clCreateKernel, program, "step_all");
    cl_sampler sampler = CREATE(clCreateSampler, dev.context, CL_TRUE, CL_ADDRESS_REPEAT,
                                CL_FILTER_LINEAR);
    Block input = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    cl_event done;
    SET_ARG(kernel, 0, buffer);
    launch_after(dev.queue, kernel, NULL, &done);

    CHECK(clRetainDevice(dev.id));
    CHECK(clReleaseDevice(dev.id));
    CHECK(clRetainContext(dev.context));
    CHECK(clReleaseContext(dev.context));
    CHECK(clRetainCommandQueue(dev.queue));
    CHECK(clReleaseCommandQueue(dev.queue));
    CHECK(clRetainProgram(program));
    CHECK(clReleaseProgram(program));
    CHECK(clRetainKernel(kernel));
    CHECK(clReleaseKernel(kernel));
    CHECK(clRetainSampler(sampler));
    CHECK(clReleaseSampler(sampler));
    CHECK(clRetainMemObject(buffer));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clRetainEvent(done));
    CHECK(clReleaseEvent(done));

    CHECK(clWaitForEvents(1, &done));
    query_platform(&dev);
    query_kernel(&dev, program, kernel);
    EXPECT(QUERY(cl_bool, clGetSamplerInfo, sampler, CL_SAMPLER_NORMALIZED_COORDS));
    EXPECT(QUERY(size_t, clGetMemObjectInfo, buffer, CL_MEM_SIZE) == sizeof input);
    EXPECT(QUERY(cl_command_type, clGetEventInfo, done, CL_EVENT_COMMAND_TYPE) ==
           CL_COMMAND_NDRANGE_KERNEL);
    cl_ulong start = QUERY(cl_ulong, clGetEventProfilingInfo, done, CL_PROFILING_COMMAND_START);
    EXPECT(QUERY(cl_ulong, clGetEventProfilingInfo, done, CL_PROFILING_COMMAND_END) >= start);
    expect_buffer(&dev, buffer, stepped(input));

    CHECK(clReleaseEvent(done));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseSampler(sampler));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseCommandQueue(dev.queue));
    close_device(&plain);
    return 0;
}
