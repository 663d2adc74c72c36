/* Planted faults in OpenCL kernels, each with a mended twin.
 *
 * Usage:  memory_faults SCENE...     plants the faults of these scenes
 *         memory_faults mended       runs every scene without its fault
 * Build:  cc -g -I../opencl memory_faults.c -lOpenCL
 */
#include "support.h"
#include <malloc.h>

enum { N = 250, BYTES = N * sizeof(float) };

static const char *source =
    "#define I get_global_id(0)\n"
    "kernel void store(global float *out, int shift, float value) { out[(long)I + shift] = value; }\n"
    "kernel void shifted(global const float *in, global float *out, int shift) {\n"
    "    out[I] = in[(long)I + shift]; }\n"
    "kernel void axpby(global const float *x, global float *y, float beta) {\n"
    "    y[I] = 2 * x[I] + beta * y[I]; }\n"
    "kernel void scale(global const float *in, global float *out) { out[I] = 3 * in[I]; }\n"
    "kernel void gather(global const int *at, global const float *in, global float *out) {\n"
    "    out[I] = in[at[I]]; }\n"
    "kernel void count(volatile global int *bins) { atomic_inc(bins + I % 4); }\n"
    "kernel void divide(global float *out, float by) { out[I] = out[I] / by; }\n"
    "kernel void ticket(volatile global int *next, global int *out) { out[I] = atomic_inc(next); }\n"
    "typedef struct { char tag; float value; } Item;\n"
    "kernel void tag(global Item *out) { out[I].tag = 1; out[I].value = I; }\n"
    "kernel void move(global const long *in, global long *out) { out[I] = in[I]; }\n"
    "kernel void follow(global ulong *table, int shift) { ((global int *)*table)[I + shift] = 1; }\n"
    "kernel void spin(volatile global int *flag) { while (*flag == 0) ; }\n"
    "__attribute__((reqd_work_group_size(10, 1, 1))) kernel void tiled(global float *out) {\n"
    "    out[I] = 1; }\n"
    "kernel void scatter(global const int *at, global float *out) { out[at[I]] = 1; }\n";

static Device dev;
static cl_program program;
static int planted;
static float host[4 * N];

typedef struct { size_t size; const void *value; } Argument;
#define ARG(value) {sizeof(value), (__typeof__(value)[]){value}}
#define KERNEL(name, ...) kernel_with(name, (Argument[]){__VA_ARGS__, {0, NULL}})
#define RUN(items, name, ...)                                                              \
    CHECK(clEnqueueNDRangeKernel(dev.queue, KERNEL(name, __VA_ARGS__), 1, NULL,            \
                                 (size_t[]){items}, NULL, NO_EVENTS))

static cl_kernel kernel_with(const char *name, const Argument *arguments)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    for (int i = 0; arguments[i].size; i++)
        CHECK(clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value));
    return kernel;
}

static cl_mem filled(float value)
{
    for (int i = 0; i < N; i++)
        host[i] = value;
    return new_buffer(&dev, BYTES, host);
}

static cl_mem blank(void) { return new_buffer(&dev, BYTES, NULL); }
static void fetch(cl_mem buffer) { read_buffer(&dev, buffer, BYTES, host); }

/* The launch's size is rounded down. */
static void short_launch(void)
{
    cl_mem out = blank();
    RUN(planted ? N / 64 * 64 : N, "store", ARG(out), ARG(0), ARG(1.0f));
    fetch(out);
}

/* The launch fails, and so its output stays unwritten. */
static void wrong_size(void)
{
    cl_mem out = blank();
    cl_kernel store = KERNEL("store", ARG(out), ARG(0));
    clSetKernelArg(store, 2, planted ? sizeof(double) : sizeof(float), &(double){1});
    clEnqueueNDRangeKernel(dev.queue, store, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS);
    fetch(out);
}

static void past(void)
{
    cl_mem out = CREATE(clCreateBuffer, dev.context, 0, BYTES, NULL); /* the allocation of "past" */
    for (int i = 0; i < 3; i++)
        RUN(N + 3 * planted, "store", ARG(out), ARG(0), ARG(1.0f)); /* the launch of "past" */
    fetch(out);
}

static void host_pointer(void)
{
    static float memory[4 * N] __attribute__((aligned(4096)));
    cl_mem out = CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, BYTES, memory + 32);
    RUN(N, "store", ARG(out), ARG(-planted), ARG(2.0f));
    fetch(out);
}

/* The stray store is far away, and has the value that its guard is filled with. */
static void far(void)
{
    static float memory[1 << 18] __attribute__((aligned(4096)));
    float filling;
    memset(&filling, 0x5d, sizeof filling);
    cl_mem out = CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, BYTES, memory);
    RUN(1, "store", ARG(out), ARG(planted * 50000), ARG(filling));
    fetch(out);
}

/* The first half overruns into the second, which is the same launch's input. */
static void sub_buffer(void)
{
    static float zeros[2048];
    cl_mem parent = new_buffer(&dev, sizeof zeros, zeros), half[2];
    for (size_t i = 0; i < 2; i++)
        half[i] = CREATE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION,
                         (&(cl_buffer_region){4096 * i, 4096}));
    RUN(1024 + planted, "shifted", ARG(half[1]), ARG(half[0]), ARG(0));
    read_buffer(&dev, parent, sizeof zeros, zeros);
}

/* Its input comes from a rectangular copy, so the replay must not make it a sub-buffer. */
static void read_past(void)
{
    cl_mem in = blank(), out = blank();
    size_t origin[3] = {0}, region[] = {BYTES / 2, 2, 1};
    CHECK(clEnqueueCopyBufferRect(dev.queue, filled(1), in, origin, origin, region, 0, 0, 0, 0, NO_EVENTS));
    RUN(N, "shifted", ARG(in), ARG(out), ARG(planted));
    fetch(out);
}

static int has_svm(void)
{
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(dev.id, CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    return offered != 0;
}

/* The kernel reaches the memory only through a stored pointer. */
static void svm(void)
{
    if (!has_svm())
        return;
    void *data = new_svm(&dev, 0, BYTES), *table = new_svm(&dev, 0, sizeof data);
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, table, &data, sizeof data, NO_EVENTS));
    cl_kernel kernel = CREATE(clCreateKernel, program, "follow");
    CHECK(clSetKernelArgSVMPointer(kernel, 0, table));
    SET_ARG(kernel, 1, planted);
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, host, data, BYTES, NO_EVENTS));
    clSVMFree(dev.context, data);
    CHECK(clEnqueueSVMFree(dev.queue, 1, &table, NULL, NULL, NO_EVENTS));
}

static void transfers(void)
{
    clEnqueueWriteBuffer(dev.queue, blank(), CL_TRUE, 8 * planted, BYTES, host, NO_EVENTS);
    if (has_svm())
        clEnqueueSVMMemcpy(dev.queue, CL_TRUE, new_svm(&dev, 0, BYTES), host, BYTES + 4 * planted,
                           NO_EVENTS);
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 4};
    cl_mem image = CREATE(clCreateImage, dev.context, 0, (&(cl_image_format){CL_RGBA, CL_FLOAT}), &shape, NULL);
    clEnqueueWriteImage(dev.queue, image, CL_TRUE, (size_t[]){0, planted, 0}, (size_t[]){8, 4, 1}, 0, 0,
                        host, NO_EVENTS);
}

/* 0 times a finite filling hides the read. */
static void beta_zero(void)
{
    cl_mem y = planted ? blank() : filled(0);
    RUN(N, "axpby", ARG(filled(1)), ARG(y), ARG(0.0f));
    fetch(y);
}

/* The upload's size is in elements. The first launch only copies what is missing. */
static void short_upload(void)
{
    cl_mem in = blank(), copy = blank(), out = blank();
    memset(host, 0, sizeof host);
    CHECK(clEnqueueWriteBuffer(dev.queue, in, CL_TRUE, 0, planted ? 248 : BYTES, host, NO_EVENTS));
    RUN(N / 2, "move", ARG(in), ARG(copy));
    RUN(N, "scale", ARG(copy), ARG(out));
    fetch(out);
}

static void counters(void)
{
    cl_mem bins = planted ? blank() : filled(0);
    RUN(N, "count", ARG(bins));
    fetch(bins);
}

/* Any filling but zero crashes it. */
static void unwritten_index(void)
{
    static float zeros[1 << 18];
    mallopt(M_PERTURB, 0xff); /* on a CPU, new memory then holds zeros */
    cl_mem at = new_buffer(&dev, sizeof zeros, planted ? NULL : zeros), out = blank();
    RUN(N, "gather", ARG(at), ARG(filled(1)), ARG(out));
    fetch(out);
}

static void read_only(void)
{
    cl_mem_flags flags = planted ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    cl_mem out = CREATE(clCreateBuffer, dev.context, flags, BYTES, NULL);
    RUN(N, "store", ARG(out), ARG(0), ARG(4.0f));
    fetch(out);
}

static void not_finite(void)
{
    cl_mem out = filled(1);
    RUN(N, "divide", ARG(out), ARG(planted ? 0.0f : 2.0f));
    fetch(out);
}

static void refused(void)
{
    cl_mem out = filled(0);
    cl_kernel divide = KERNEL("divide", ARG(out), ARG(2.0f)), tiled = KERNEL("tiled", ARG(out));
    size_t huge[] = {1 << 10, 1 << 10}, whole = N, ragged = planted ? 48 : 50;
    size_t required = planted ? 5 : 10;
    if (planted) {
        clEnqueueNDRangeKernel(dev.queue, tiled, 1, NULL, &whole, &required, NO_EVENTS);
        clEnqueueNDRangeKernel(dev.queue, divide, 2, NULL, huge, huge, NO_EVENTS);
        clEnqueueNDRangeKernel(dev.queue, KERNEL("divide", ARG(out)), 1, NULL, &whole, NULL,
                               NO_EVENTS);
    }
    clEnqueueNDRangeKernel(dev.queue, divide, 1, NULL, &whole, &ragged, NO_EVENTS);
    fetch(out);
}

/* Only one of many like launches reads past its input, and the data decides which. */
static void late(void)
{
    cl_mem at = filled(0), in = filled(7), out = blank();
    for (int i = 0; i < 40; i++) {
        int index = i == 37 && planted ? N : 0;
        CHECK(clEnqueueWriteBuffer(dev.queue, at, CL_TRUE, 0, sizeof index, &index, NO_EVENTS));
        RUN(N, "gather", ARG(at), ARG(in), ARG(out));
        fetch(out);
    }
}

/* The same with a write, late enough for its launch to be skimmed at first. */
static void long_run(void)
{
    cl_mem at = filled(0), out = filled(0);
    cl_kernel scatter = KERNEL("scatter", ARG(at), ARG(out));
    for (int i = 0; i < 300; i++) {
        int index = i == 290 && planted ? N : 0;
        CHECK(clEnqueueFillBuffer(dev.queue, at, &index, sizeof index, 0, sizeof index, NO_EVENTS));
        CHECK(clEnqueueNDRangeKernel(dev.queue, scatter, 1, NULL, (size_t[]){1}, NULL, NO_EVENTS));
    }
    fetch(out);
}

/* No faults: padding that is copied, padding whose results nobody uses, data that looks like the
 * filling, and results that change from run to run. */
static void innocent(void)
{
    cl_mem items = blank(), copy = blank(), in = blank(), out = blank();
    RUN(N / 2, "tag", ARG(items));
    RUN(N / 2, "move", ARG(items), ARG(copy));
    fetch(copy);

    memset(host, 0, sizeof host);
    CHECK(clEnqueueWriteBuffer(dev.queue, in, CL_TRUE, 0, BYTES / 2, host, NO_EVENTS));
    RUN(N, "scale", ARG(in), ARG(out));
    read_buffer(&dev, out, BYTES / 2, host);

    memset(host, 0x5b, sizeof host);
    cl_mem lookalike = new_buffer(&dev, BYTES, host), sum = filled(0);
    RUN(N, "axpby", ARG(lookalike), ARG(sum), ARG(1.0f));
    fetch(sum);

    cl_mem tickets = new_buffer(&dev, 1 << 18, NULL);
    RUN(1 << 16, "ticket", ARG(filled(0)), ARG(tickets));
    fetch(tickets);
}

static void crash(void)
{
    cl_mem out = filled(0);
    RUN(N, "divide", ARG(out), ARG(2.0f));
    RUN(N, "store", ARG(planted ? NULL : out), ARG(0), ARG(1.0f));
    fetch(out);
}

static void hang(void)
{
    cl_mem flag = filled(planted ? 0 : 1);
    RUN(N, "divide", ARG(flag), ARG(2.0f));
    CHECK(clFinish(dev.queue));
    RUN(1, "spin", ARG(flag));
    fetch(flag);
}

static void released(void)
{
    cl_mem out = filled(0);
    cl_kernel store = KERNEL("store", ARG(out), ARG(0), ARG(1.0f));
    if (planted)
        CHECK(clReleaseMemObject(out));
    clEnqueueNDRangeKernel(dev.queue, store, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS);
}

#define SCENE(name) {#name, name}
static const struct { const char *name; void (*play)(void); } scenes[] = {
    SCENE(past), SCENE(host_pointer), SCENE(far), SCENE(sub_buffer), SCENE(read_past), SCENE(svm),
    SCENE(transfers), SCENE(beta_zero), SCENE(short_upload), SCENE(counters),
    SCENE(unwritten_index), SCENE(read_only), SCENE(not_finite), SCENE(refused), SCENE(late),
    SCENE(innocent), SCENE(crash), SCENE(hang), SCENE(released), SCENE(long_run),
    SCENE(short_launch), SCENE(wrong_size),
};

int main(int argc, char **argv)
{
    dev = open_device();
    program = build_source(&dev, source, "");
    for (int i = 1; i < argc; i++) {
        planted = strcmp(argv[i], "mended") != 0;
        for (size_t j = 0; j < COUNT(scenes); j++)
            if (!planted || !strcmp(argv[i], scenes[j].name))
                scenes[j].play();
    }
    CHECK(clFinish(dev.queue));
    _exit(0);
}
