/* A device that the program learns of only by asking a context, and a program got back from its
 * kernel after being released. A replayer must follow handles that arrive in a query's answer.
 */
#include "support.h"

int main(void)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_device_id devices[64];
    cl_uint count;
    CHECK(clGetPlatformIDs(MAX_PLATFORMS, platforms, &count));
    Device dev = {.platform = platforms[platform_index(count)]};
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)dev.platform, 0};
    dev.context = CREATE(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL, NULL, NULL);
    CHECK(clGetContextInfo(dev.context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
    dev.id = devices[0];
    dev.queue = CREATE(clCreateCommandQueue, dev.context, dev.id, 0);

    cl_kernel kernel = step_kernel(&dev);
    cl_program program = QUERY(cl_program, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
    CHECK(clRetainProgram(program));
    CHECK(clReleaseKernel(kernel));
    check_step_program(&dev, program);

    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
