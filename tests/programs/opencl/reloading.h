/* For programs that load and unload the loader, and so must not be linked against it. */
#ifndef SAMPLE_RELOADING_H
#define SAMPLE_RELOADING_H

#include "support.h"
#include <dlfcn.h>

#define DYNAMIC(name) ((__typeof__(name) *)dlsym(library, #name))

static inline void *load_opencl(void)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    EXPECT(library);
    return library;
}

static inline void round_trip_through(void *library)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count;
    cl_device_id id;
    CHECK(DYNAMIC(clGetPlatformIDs)(MAX_PLATFORMS, platforms, &count));
    cl_platform_id platform = platforms[platform_index(count)];
    CHECK(DYNAMIC(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL));
    cl_context context = CREATE(DYNAMIC(clCreateContext), NULL, 1, &id, NULL, NULL);
    cl_command_queue queue = CREATE(DYNAMIC(clCreateCommandQueue), context, id, 0);

    Block input = random_block(), result;
    cl_mem buffer = CREATE(DYNAMIC(clCreateBuffer), context, CL_MEM_COPY_HOST_PTR, sizeof input,
                           &input);
    CHECK(DYNAMIC(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, sizeof result, &result,
                                       NO_EVENTS));
    expect_block(&result, input);

    CHECK(DYNAMIC(clReleaseMemObject)(buffer));
    CHECK(DYNAMIC(clReleaseCommandQueue)(queue));
    CHECK(DYNAMIC(clReleaseContext)(context));
}

#endif
