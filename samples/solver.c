/* Fills a matrix of rank 1, with a planted fault: the launch is rounded up to whole work-groups,
 * and the kernel has no bounds test. Any argument mends it.
 *
 *   cc -g solver.c -lOpenCL -o solver
 *   offtrace sanitize -- ./solver
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 12, COLUMNS = 15, SIZE = ROWS * COLUMNS, GROUP = 64 };

static const char *source =
    "kernel void rank1(global float *m, int columns, int size)\n"
    "{\n"
    "    int i = get_global_id(0);\n"
    "#ifdef MENDED\n"
    "    if (i < size)\n"
    "#endif\n"
    "    m[i] = (i / columns + 1) * (i % columns + 1);\n"
    "}\n";

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "solver: cannot %s (OpenCL error %d)\n", what, status);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    (void)argv;
    cl_platform_id platform;
    cl_device_id device;
    cl_int status, columns = COLUMNS, size = SIZE;
    check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 0, NULL, argc > 1 ? "-DMENDED" : "", NULL, NULL), "build");
    cl_kernel kernel = clCreateKernel(program, "rank1", NULL);

    float m[SIZE];
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof m, NULL, NULL);
    check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), "set an argument");
    check(clSetKernelArg(kernel, 1, sizeof columns, &columns), "set an argument");
    check(clSetKernelArg(kernel, 2, sizeof size, &size), "set an argument");
    size_t local = GROUP, global = (SIZE + GROUP - 1) / GROUP * GROUP;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL), "launch");
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof m, m, 0, NULL, NULL), "read");
    printf("the last element is %g\n", m[SIZE - 1]);

    clReleaseMemObject(buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}
