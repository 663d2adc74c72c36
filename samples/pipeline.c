/* Six launches and one read-back, with faults to practise on. The argument is passed to the kernel
 * compiler, and plants a fault in launch 3:
 *
 *   -DWRONG    one element is too large
 *   -DINVALID  one element is 0 / 0
 *   -DOVERRUN  a write goes past the end of the buffer
 *   -DCRASH    a write goes to a wild address
 *
 *   cc -g pipeline.c -lOpenCL -o pipeline
 *   offtrace sanitize -- ./pipeline -DOVERRUN
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 250, ROUNDS = 3 };

static const char *source =
    "kernel void scale(global const float *in, global float *out, int round)\n"
    "{\n"
    "    out[get_global_id(0)] = 2 * in[get_global_id(0)];\n"
    "}\n"
    "kernel void blend(global const float *in, global float *out, int round)\n"
    "{\n"
    "    size_t i = get_global_id(0);\n"
    "    out[i] = in[i] + 1;\n"
    "    if (round == 1 && i == 37) {\n"
    "#if defined WRONG\n"
    "        out[i] += 1;\n"
    "#elif defined INVALID\n"
    "        out[i] = (in[i] - in[i]) / (in[0] - in[0]);\n"
    "#elif defined OVERRUN\n"
    "        out[get_global_size(0)] = 1;\n"
    "#elif defined CRASH\n"
    "        out[(size_t)round << 44] = 1;\n"
    "#endif\n"
    "    }\n"
    "}\n";

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "pipeline: cannot %s (OpenCL error %d)\n", what, status);
        exit(1);
    }
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_mem in, cl_mem out, int round)
{
    const size_t size = N;
    check(clSetKernelArg(kernel, 0, sizeof in, &in), "set an argument");
    check(clSetKernelArg(kernel, 1, sizeof out, &out), "set an argument");
    check(clSetKernelArg(kernel, 2, sizeof round, &round), "set an argument");
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL), "launch");
}

int main(int argc, char **argv)
{
    float values[N];
    for (int i = 0; i < N; i++)
        values[i] = i;

    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "make a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "make a program");
    check(clBuildProgram(program, 0, NULL, argc > 1 ? argv[1] : "", NULL, NULL), "build");
    cl_kernel scale = clCreateKernel(program, "scale", &status);
    check(status, "make a kernel");
    cl_kernel blend = clCreateKernel(program, "blend", &status);
    check(status, "make a kernel");
    cl_mem data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, &status);
    check(status, "make a buffer");
    cl_mem scratch = clCreateBuffer(context, 0, sizeof values, NULL, &status);
    check(status, "make a buffer");

    for (int round = 0; round < ROUNDS; round++) {
        launch(queue, scale, data, scratch, round);
        launch(queue, blend, scratch, data, round);
    }
    check(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL),
          "download");
    printf("element 37 is %g\n", values[37]);

    clReleaseMemObject(scratch);
    clReleaseMemObject(data);
    clReleaseKernel(blend);
    clReleaseKernel(scale);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
