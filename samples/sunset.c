/* Renders a small picture in four launches. One pixel of it comes out black, for practice with the
 * browser (docs/browser.md). The argument is passed to the kernel compiler: -DFIXED mends the fault.
 *
 *   cc -g sunset.c -lOpenCL -lm -o sunset
 *   offtrace record -- ./sunset
 *   offtrace view sunset.offtrace
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 48, HEIGHT = 32, SUN_X = 30, SUN_Y = 13 };

static const char *source =
    "#define HERE (get_global_id(1) * get_global_size(0) + get_global_id(0))\n"
    "\n"
    "kernel void soften(global const float4 *in, global float4 *out)\n"
    "{\n"
    "    size_t i = HERE, left = get_global_id(0) ? i - 1 : i;\n"
    "    out[i] = (2 * in[i] + in[left]) / 3;\n"
    "}\n"
    "\n"
    "kernel void glow(global float4 *light, int sun_x, int sun_y)\n"
    "{\n"
    "    float r = hypot(get_global_id(0) - (float)sun_x, get_global_id(1) - (float)sun_y) / 3;\n"
    "#ifdef FIXED\n"
    "    r = max(r, 1e-6f);\n"
    "#endif\n"
    "    light[HERE] += (float4)(0.9f, 0.7f, 0.3f, 0) * pown(sin(r) / r, 2);\n"
    "}\n"
    "\n"
    "kernel void expose(global float4 *light, float gain)\n"
    "{\n"
    "    light[HERE] *= gain;\n"
    "}\n"
    "\n"
    "kernel void develop(global const float4 *frame, write_only image2d_t picture)\n"
    "{\n"
    "    float4 colour = (float4)(fmin(fmax(frame[HERE].xyz, 0.0f), 1.0f), 1);\n"
    "    write_imagef(picture, (int2)(get_global_id(0), get_global_id(1)), colour);\n"
    "}\n";

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "sunset: cannot %s (OpenCL error %d)\n", what, status);
        exit(1);
    }
}

static void paint(cl_float4 scene[HEIGHT][WIDTH])
{
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            float down = (float)y / HEIGHT, ridge = 23 + 3 * sinf(x / 5.0f) + sinf(x / 2.0f);
            scene[y][x] = y < ridge
                ? (cl_float4){{0.1f + 0.9f * down, 0.12f + 0.35f * down, 0.45f - 0.3f * down, 1}}
                : (cl_float4){{0.2f - 0.12f * down, 0.16f, 0.22f, 1}};
        }
}

static cl_kernel kernel_of(cl_program program, const char *name, cl_mem first)
{
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    check(status, "make a kernel");
    check(clSetKernelArg(kernel, 0, sizeof first, &first), "set an argument");
    return kernel;
}

static void render(cl_context context, cl_command_queue queue, cl_program program, void *pixels)
{
    static cl_float4 colours[HEIGHT][WIDTH];
    const size_t origin[3] = {0}, size[3] = {WIDTH, HEIGHT, 1}, bytes = sizeof colours;
    const cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH, .image_height = HEIGHT};
    const int sun_x = SUN_X, sun_y = SUN_Y;
    const float gain = 1.1f;

    cl_int status;
    cl_mem scene = clCreateBuffer(context, 0, bytes, NULL, NULL);
    cl_mem light = clCreateBuffer(context, 0, bytes, NULL, NULL);
    cl_mem frame = clCreateBuffer(context, 0, bytes, NULL, NULL);
    cl_mem picture = clCreateImage(context, CL_MEM_WRITE_ONLY, &format, &shape, NULL, &status);
    check(status, "make an image");
    cl_kernel soften = kernel_of(program, "soften", scene), glow = kernel_of(program, "glow", light);
    cl_kernel expose = kernel_of(program, "expose", light);
    cl_kernel develop = kernel_of(program, "develop", frame);
    check(clSetKernelArg(soften, 1, sizeof light, &light), "set an argument");
    check(clSetKernelArg(glow, 1, sizeof sun_x, &sun_x), "set an argument");
    check(clSetKernelArg(glow, 2, sizeof sun_y, &sun_y), "set an argument");
    check(clSetKernelArg(expose, 1, sizeof gain, &gain), "set an argument");
    check(clSetKernelArg(develop, 1, sizeof picture, &picture), "set an argument");

    paint(colours);
    check(clEnqueueWriteBuffer(queue, scene, CL_TRUE, 0, bytes, colours, 0, NULL, NULL), "upload");
    check(clEnqueueNDRangeKernel(queue, soften, 2, NULL, size, NULL, 0, NULL, NULL), "soften");
    check(clEnqueueNDRangeKernel(queue, glow, 2, NULL, size, NULL, 0, NULL, NULL), "glow");
    check(clEnqueueNDRangeKernel(queue, expose, 2, NULL, size, NULL, 0, NULL, NULL), "expose");
    check(clEnqueueCopyBuffer(queue, light, frame, 0, 0, bytes, 0, NULL, NULL), "copy");
    check(clEnqueueNDRangeKernel(queue, develop, 2, NULL, size, NULL, 0, NULL, NULL), "develop");
    check(clEnqueueReadImage(queue, picture, CL_TRUE, origin, size, 0, 0, pixels, 0, NULL, NULL),
          "download");

    const cl_kernel kernels[] = {soften, glow, expose, develop};
    const cl_mem memory[] = {scene, light, frame, picture};
    for (int i = 0; i < 4; i++) {
        clReleaseKernel(kernels[i]);
        clReleaseMemObject(memory[i]);
    }
}

int main(int argc, char **argv)
{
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

    static unsigned char pixels[HEIGHT][WIDTH][4];
    render(context, queue, program, pixels);
    const unsigned char *sun = pixels[SUN_Y][SUN_X];
    printf("the middle of the sun is (%d, %d, %d)\n", sun[0], sun[1], sun[2]);

    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
