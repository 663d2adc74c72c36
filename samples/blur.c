/* Blurs a generated picture a few times, and prints how much contrast is left.
 *
 *   cc blur.c -lOpenCL -lm -o blur
 *   offtrace record -- ./blur
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, ROUNDS = 4 };

static const char *source =
    "kernel void blur(global const float *in, global float *out, int dx, int dy)\n"
    "{\n"
    "    int x = get_global_id(0), y = get_global_id(1), side = get_global_size(0);\n"
    "    float sum = 0;\n"
    "    for (int i = -2; i <= 2; i++)\n"
    "        sum += in[clamp(y + i * dy, 0, side - 1) * side + clamp(x + i * dx, 0, side - 1)];\n"
    "    out[y * side + x] = sum / 5;\n"
    "}\n";

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "blur: cannot %s (OpenCL error %d)\n", what, status);
        exit(1);
    }
}

static double contrast(const float *pixels)
{
    double sum = 0, squares = 0;
    for (int i = 0; i < SIDE * SIDE; i++) {
        sum += pixels[i];
        squares += pixels[i] * pixels[i];
    }
    return sqrt(squares / (SIDE * SIDE) - pow(sum / (SIDE * SIDE), 2));
}

static cl_device_id first_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    check(clGetPlatformIDs(16, platforms, &count), "find a platform");
    cl_device_id device;
    cl_int status = CL_DEVICE_NOT_FOUND;
    for (cl_uint i = 0; i < count && i < 16 && status != CL_SUCCESS; i++)
        status = clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    check(status, "find a device");
    return device;
}

static void blur(cl_command_queue queue, cl_kernel kernel, cl_mem in, cl_mem out, int dx, int dy)
{
    const size_t size[] = {SIDE, SIDE};
    check(clSetKernelArg(kernel, 0, sizeof in, &in), "set an argument");
    check(clSetKernelArg(kernel, 1, sizeof out, &out), "set an argument");
    check(clSetKernelArg(kernel, 2, sizeof dx, &dx), "set an argument");
    check(clSetKernelArg(kernel, 3, sizeof dy, &dy), "set an argument");
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, NULL, 0, NULL, NULL), "launch");
}

int main(void)
{
    static float pixels[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        pixels[i] = (int)hypot(i % SIDE - SIDE / 2, i / SIDE - SIDE / 2) / 12 % 2;
    double before = contrast(pixels);

    cl_int status;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "make a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "make a program");
    check(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "build the program");
    cl_kernel kernel = clCreateKernel(program, "blur", &status);
    check(status, "make the kernel");
    cl_mem picture = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof pixels, NULL, &status);
    check(status, "make a buffer");
    cl_mem scratch = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof pixels, NULL, &status);
    check(status, "make a buffer");

    check(clEnqueueWriteBuffer(queue, picture, CL_FALSE, 0, sizeof pixels, pixels, 0, NULL, NULL),
          "upload");
    for (int round = 0; round < ROUNDS; round++) {
        blur(queue, kernel, picture, scratch, 1, 0);
        blur(queue, kernel, scratch, picture, 0, 1);
    }
    check(clEnqueueReadBuffer(queue, picture, CL_TRUE, 0, sizeof pixels, pixels, 0, NULL, NULL),
          "download");
    printf("contrast %.3f before, %.3f after\n", before, contrast(pixels));

    clReleaseMemObject(scratch);
    clReleaseMemObject(picture);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
