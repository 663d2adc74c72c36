// Lists the OpenCL devices and uses none, as MPI's start-up does.
// With an argument, its kernel prints.
// Build flags: -lOpenCL
#define CL_TARGET_OPENCL_VERSION 300
#include "../check.h"
#include <CL/cl.h>

int main(int argc, char **argv) {
  cl_platform_id platform;
  cl_device_id device;
  char name[256];
  CHECK(!clGetPlatformIDs(1, &platform, NULL));
  CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  CHECK(!clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));

  int value = 1;
#pragma omp target map(tofrom : value)
  {
    if (argc > 1)
      printf("value %d\n", value);
    value += 1;
  }
  CHECK(value == 2);
}
