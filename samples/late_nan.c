/* A time-stepping loop with a planted fault: at one step, a negative input makes a NaN. The step
 * is argv[1], or a random one after 20,000. The host looks only every 100 steps.
 *
 *   cc -g late_nan.c -lOpenCL -o late_nan
 *   offtrace record --last 1000 --stop-on nan -- ./late_nan
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { N = 1024, STEPS_A_LOOK = 100 };

static const char *source = "kernel void advance(global float *u, global const float *forcing)\n"
                            "{\n"
                            "    int i = get_global_id(0);\n"
                            "    u[i] = 0.5f * u[i] + sqrt(forcing[i]);\n"
                            "}\n";

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "late_nan: cannot %s (OpenCL error %d)\n", what, status);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    int bad_step = argc > 1 ? atoi(argv[1]) : 20000 + getpid() % 10000;
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL), "build");
    cl_kernel kernel = clCreateKernel(program, "advance", NULL);

    static float u[N], forcing[N];
    cl_mem field = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof u, u, NULL);
    cl_mem input = clCreateBuffer(context, CL_MEM_READ_ONLY, sizeof forcing, NULL, NULL);
    check(clSetKernelArg(kernel, 0, sizeof field, &field), "set an argument");
    check(clSetKernelArg(kernel, 1, sizeof input, &input), "set an argument");
    size_t global = N;
    for (int step = 0; step < bad_step + STEPS_A_LOOK && !isnan(u[37]); step++) {
        for (int i = 0; i < N; i++)
            forcing[i] = step == bad_step && i == 37 ? -1 : rand() / (float)RAND_MAX;
        check(clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, sizeof u, forcing, 0, NULL, NULL), "write");
        check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, NULL, 0, NULL, NULL), "launch");
        if ((step + 1) % STEPS_A_LOOK == 0)
            check(clEnqueueReadBuffer(queue, field, CL_TRUE, 0, sizeof u, u, 0, NULL, NULL), "read");
    }
    printf("u[37] is %g\n", u[37]);
}
