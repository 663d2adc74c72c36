// Launches a kernel with a mangled name, as SYCL's have, from behind system headers.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <functional>

namespace heat {
template <typename T> struct Solver {
    __attribute__((noinline)) int run(const std::function<int()> &work) { return work() + 1; } // run
};
} // namespace heat

int main()
{
    const char *source = "kernel void _ZTSN4heat4StepIfEE(global int *n) { *n *= 3; }";
    cl_platform_id platform;
    cl_device_id device;
    int number = 14;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr);
    cl_kernel kernel = clCreateKernel(program, "_ZTSN4heat4StepIfEE", nullptr);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof number, &number, nullptr);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    heat::Solver<float>().run(std::bind(clEnqueueTask, queue, kernel, 0, nullptr, nullptr));
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof number, &number, 0, nullptr, nullptr);
    return number != 42;
}
