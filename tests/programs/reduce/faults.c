/* `faults NAME`: a loop of launches with one fault late in it. The build option -DFIXED cures the
 * kernels' faults, and -DWRONG plays a faulty driver. */
#include "common.h"

enum { N = 1024, STEPS = 12, BAD_STEP = 9, BAD = 37 };

static const char *source =
    "#define I get_global_id(0)\n"
    "kernel void smooth(global float *u, global const float *f) { u[I] = .5f * u[I] + f[I]; }\n"
    "kernel void unused(global float *u) { u[I] = 1234.5f; /* } */ }\n"
    "kernel void root(global float *u, global const float *f)\n"
    "{\n"
    "#ifdef FIXED\n"
    "    u[I] = sqrt(fabs(f[(I + 100) % 1024])) / u[I];\n"
    "#else\n"
    "    u[I] = sqrt(f[(I + 100) % 1024]) / u[I];\n"
    "#endif\n"
    "}\n"
    "#ifdef FIXED\n"
    "#define IS_BAD 0\n"
    "#else\n"
    "#define IS_BAD (f[I] < 0)\n"
    "#endif\n"
    "kernel void crash(global float *u, global const float *f) { u[I + ((long)IS_BAD << 44)] = 1; }\n"
    "kernel void hang(global float *u, volatile global const float *f) { while (IS_BAD); }\n"
    "kernel void overrun(global float *u, global const float *f) { u[IS_BAD ? 1024 : I] = 1; }\n"
    "kernel void overread(global float *u, global const float *f) { u[I] = f[IS_BAD ? 1024 : I]; }\n"
    "kernel void scribble(global float *u, global const float *f)\n"
    "{ if (IS_BAD) ((global float *)f)[0] = 7; u[I] = 1; }\n"
    "kernel void wrong(global float *u, global const float *f)\n"
    "{\n"
    "    u[I] += f[I];\n"
    "#ifdef WRONG\n"
    "    if (f[I] < 0) u[I] = 0;\n"
    "#endif\n"
    "}\n"
    "kernel void unwritten(global float *u, global const float *f, global const float *scratch)\n"
    "{ u[I] = IS_BAD ? scratch[I] + 1 : 1; }\n";

static Device device;
static cl_program program;
static cl_mem field, forcing;

static cl_kernel kernel_named(const char *name)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    SET_ARG(kernel, 0, field);
    SET_ARG(kernel, 1, forcing);
    return kernel;
}

/* Nothing orders it against the launch that has just been made. */
static void race(void)
{
    Device other = device;
    other.queue = CREATE(clCreateCommandQueue, device.context, device.id, 0);
    launch(&other, kernel_named("wrong"), N);
    CHECK(clFinish(other.queue));
}

static void faulty_launch(const char *name)
{
    if (!strcmp(name, "race")) {
        race();
    } else if (!strcmp(name, "refused")) {
        size_t global = N, local = 1000;
        EXPECT(clEnqueueNDRangeKernel(device.queue, kernel_named("wrong"), 1, NULL, &global, &local,
                                      0, NULL, NULL));
    } else {
        cl_kernel kernel = kernel_named(name);
        cl_mem scratch = new_buffer(&device, N * sizeof(float), NULL);
        if (!strcmp(name, "unwritten"))
            SET_ARG(kernel, 2, scratch);
        if (!strcmp(name, "hang"))
            alarm(1); /* as a scheduler would end it */
        launch(&device, kernel, N);
    }
}

int main(int count, char **words)
{
    static float u[N], f[N];
    EXPECT(count == 2);
    device = open_device();
    program = build_source(&device, source, "");
    field = new_buffer(&device, sizeof u, u);
    forcing = new_buffer(&device, sizeof f, f);
    cl_kernel smooth = kernel_named("smooth");
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < N; i++)
            f[i] = 1000 + step + i / 1024.f;
        if (step == BAD_STEP)
            f[BAD] = -1;
        CHECK(clEnqueueWriteBuffer(device.queue, forcing, CL_TRUE, 0, sizeof f, f, 0, NULL, NULL));
        launch(&device, smooth, N);
        if (step == BAD_STEP)
            faulty_launch(words[1]);
        if (step % 4 == 3)
            read_buffer(&device, field, sizeof u, u);
    }
    return 0;
}
