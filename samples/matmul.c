/* Multiplies two matrices, with a work-group size that was chosen badly.
 *
 *   cc matmul.c -lOpenCL -o matmul
 *   offtrace record -- ./matmul
 *   offtrace tune matmul.offtrace
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *source =
    "kernel void matmul(global const float *a, global const float *b, global float *c, int n)\n"
    "{\n"
    "    int column = get_global_id(0), row = get_global_id(1);\n"
    "    float sum = 0;\n"
    "    for (int k = 0; k < n; k++)\n"
    "        sum += a[row * n + k] * b[k * n + column];\n"
    "    c[row * n + column] = sum;\n"
    "}\n";

/* A GPU runs 32 or 64 neighbouring work-items as one, and this gives it a single one. */
static const size_t local_size[] = {1, 1};

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "matmul: cannot %s (OpenCL error %d)\n", what, status);
        exit(1);
    }
}

static cl_device_id best_device(void)
{
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_platform_id platforms[16];
    cl_uint count;
    check(clGetPlatformIDs(16, platforms, &count), "find a platform");
    cl_device_id device = NULL;
    for (int type = 0; type < 2; type++)
        for (cl_uint i = 0; i < count && i < 16; i++)
            if (clGetDeviceIDs(platforms[i], types[type], 1, &device, NULL) == CL_SUCCESS)
                return device;
    check(CL_DEVICE_NOT_FOUND, "find a device");
    return NULL;
}

int main(int count, char **words)
{
    const int n = count > 1 ? atoi(words[1]) : 256;
    if (n < 1 || n > 8192) {
        fprintf(stderr, "usage: matmul [SIDE], from 1 to 8192\n");
        return 2;
    }
    const size_t cells = (size_t)n * n, bytes = cells * sizeof(float), size[] = {n, n};
    float *numbers = malloc(2 * bytes);
    check(numbers ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "allocate");
    for (size_t i = 0; i < 2 * cells; i++)
        numbers[i] = rand() % 16;

    cl_int status;
    cl_device_id device = best_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "make a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "make a program");
    check(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "build the program");
    cl_kernel kernel = clCreateKernel(program, "matmul", &status);
    check(status, "make the kernel");

    cl_mem matrices[3];
    for (int i = 0; i < 3; i++) {
        cl_mem_flags flags = i < 2 ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_WRITE_ONLY;
        matrices[i] = clCreateBuffer(context, flags, bytes, i < 2 ? numbers + i * cells : NULL, &status);
        check(status, "make a buffer");
        check(clSetKernelArg(kernel, i, sizeof(cl_mem), &matrices[i]), "set an argument");
    }
    check(clSetKernelArg(kernel, 3, sizeof n, &n), "set an argument");
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, local_size, 0, NULL, NULL), "launch");
    check(clEnqueueReadBuffer(queue, matrices[2], CL_TRUE, 0, bytes, numbers, 0, NULL, NULL),
          "download");

    double trace = 0;
    for (int i = 0; i < n; i++)
        trace += numbers[(size_t)i * n + i];
    printf("the product's diagonal sums to %.0f\n", trace);

    for (int i = 0; i < 3; i++)
        clReleaseMemObject(matrices[i]);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    free(numbers);
    return 0;
}
