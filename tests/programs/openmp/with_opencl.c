// A recorder must get right: OpenMP and OpenCL in one process, in one order.
// Each works on what the other returned.
// Build flags: -lOpenCL
#define CL_TARGET_OPENCL_VERSION 300
#include "check.h"
#include <CL/cl.h>

static const char *source =
    "kernel void add_index(global int *a) { a[get_global_id(0)] += get_global_id(0); }";

static void triple(int *a) {
#pragma omp target map(tofrom : a[0:N])
  for (int i = 0; i < N; i++)
    a[i] *= 3;
}

int main(void) {
  int a[N], old[N];
  size_t count = N;
  cl_platform_id platform;
  cl_device_id device;
  CHECK(!clGetPlatformIDs(1, &platform, NULL));
  CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue =
      clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  CHECK(!clBuildProgram(program, 1, &device, NULL, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "add_index", NULL);

  fill_both(a, old, N);
  triple(a);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof a, a, NULL);
  CHECK(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  CHECK(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL));
  CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof a, a, 0, NULL, NULL));
  triple(a);
  CHECK_EACH(N, a[i] == 3 * (3 * old[i] + i));

  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}
