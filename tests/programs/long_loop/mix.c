/* mix SEED: a long random mix of the calls that a replay issues natively, and some that it does
 * not. It is a correct program, though it reads bytes that nobody wrote. With -DWRONG among the
 * build options, one launch in eight gives another result. */
#include "common.h"

enum { N = 512, BYTES = N * sizeof(cl_uint), BUFFERS = 6, STEPS = 700 };

static const char *source =
    "#ifndef WRONG\n"
    "#define WRONG 0\n"
    "#endif\n"
    "kernel void stir(global const uint *in, global uint *out, ulong step)\n"
    "{\n"
    "    size_t i = get_global_id(0);\n"
    "    out[i] = in[i] * 3 + step + (WRONG && step % 8 == 0);\n"
    "}\n";

static Device device;
static cl_command_queue queues[2];
static cl_program program;
static cl_mem input, buffers[BUFFERS];
static cl_event last;
static cl_uint host[N];
static _Atomic int callbacks;

static size_t below(size_t limit) { return lrand48() % limit; }

static void CL_CALLBACK called(cl_event event, cl_int status, void *data)
{
    (void)event, (void)status, (void)data;
    callbacks--;
}

/* Each command follows the one before, on whichever queue. */
#define ENQUEUE(function, ...)                                            \
    do {                                                                  \
        cl_event next;                                                    \
        cl_command_queue queue = queues[below(8) == 0];                   \
        CHECK(function(queue, __VA_ARGS__, 1, &last, &next));             \
        CHECK(clFlush(queue));                                            \
        CHECK(clReleaseEvent(last));                                      \
        last = next;                                                      \
    } while (0)

static void stir(cl_kernel kernel, cl_mem out, size_t items, cl_ulong step)
{
    SET_ARG(kernel, 1, out);
    SET_ARG(kernel, 2, step);
    ENQUEUE(clEnqueueNDRangeKernel, kernel, 1, NULL, &items, NULL);
}

static cl_kernel new_kernel(void)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, "stir");
    SET_ARG(kernel, 0, input);
    return kernel;
}

static void stir_half(cl_kernel kernel, cl_mem buffer, cl_ulong step)
{
    cl_buffer_region half = {below(2) * BYTES / 2, BYTES / 2};
    cl_mem part = CREATE(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &half);
    stir(kernel, part, N / 2, step);
    CHECK(clReleaseMemObject(part));
}

static void write_by_map(cl_mem buffer, size_t start, size_t size)
{
    void *mapped = CREATE(clEnqueueMapBuffer, queues[0], buffer, CL_TRUE,
                          CL_MAP_WRITE_INVALIDATE_REGION, start, size, 1, &last, NULL);
    fill_random(mapped, size);
    ENQUEUE(clEnqueueUnmapMemObject, buffer, mapped);
}

/* Other calls may come while it is open: on another buffer, or a transfer from the mapping. */
static void read_by_map(size_t which, size_t start, size_t size)
{
    cl_mem buffer = buffers[which], other = buffers[(which + 1) % BUFFERS];
    cl_event mapping;
    void *mapped = CREATE(clEnqueueMapBuffer, queues[0], buffer, CL_TRUE, CL_MAP_READ, start, size,
                          1, &last, &mapping);
    CHECK(clReleaseEvent(last));
    last = mapping;
    switch (below(6)) {
    case 0:
        ENQUEUE(clEnqueueWriteBuffer, other, CL_TRUE, start, size, mapped);
        break;
    case 1:
        ENQUEUE(clEnqueueReadBuffer, other, CL_TRUE, start, size, host);
        break;
    case 2:
        ENQUEUE(clEnqueueCopyBuffer, input, other, 0, start, size);
        break;
    case 3:
        if (size < BYTES)
            read_by_map(which, BYTES - size - start, size);
    }
    ENQUEUE(clEnqueueUnmapMemObject, buffer, mapped);
}

static void poll_status(void)
{
    cl_int status;
    do
        CHECK(clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    while (status != CL_COMPLETE && !usleep(100));
}

/* The query fails until the command is over, so a replay must wait before it asks. */
static void poll_times(void)
{
    cl_ulong end;
    while (clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL))
        usleep(1000);
}

static void take_step(cl_kernel *kernel, cl_ulong step)
{
    const size_t which = below(BUFFERS), size = BYTES >> below(2), start = below(2) * (BYTES - size);
    cl_mem buffer = buffers[which];
    switch (below(23)) {
    case 0 ... 1:
        CHECK(clReleaseMemObject(buffer));
        buffers[which] = new_buffer(&device, BYTES, NULL);
        break;
    case 2:
        CHECK(clReleaseKernel(*kernel));
        *kernel = new_kernel();
        break;
    case 3:
        fill_random(host, size);
        ENQUEUE(clEnqueueWriteBuffer, buffer, CL_TRUE, start, size, host);
        break;
    case 4:
        ENQUEUE(clEnqueueFillBuffer, buffer, &step, sizeof step, start, size);
        break;
    case 5:
        ENQUEUE(clEnqueueCopyBuffer, buffers[(which + 1) % BUFFERS], buffer, 0, start, size);
        break;
    case 6:
        callbacks++;
        CHECK(clSetEventCallback(last, CL_COMPLETE, called, NULL));
        break;
    case 7:
        CHECK(clRetainMemObject(buffer));
        ENQUEUE(clEnqueueReadBuffer, buffer, CL_FALSE, start, size, host);
        CHECK(clReleaseMemObject(buffer));
        CHECK(clWaitForEvents(1, &last));
        break;
    case 8:
        step % 4 ? write_by_map(buffer, start, size) : stir_half(*kernel, buffer, step);
        break;
    case 9:
        step % 2 ? poll_status() : poll_times();
        break;
    case 10 ... 13:
        ENQUEUE(clEnqueueReadBuffer, buffer, CL_TRUE, start, size, host);
        break;
    case 14 ... 16:
        read_by_map(which, start, size);
        break;
    default:
        stir(*kernel, buffer, size / sizeof(cl_uint), step);
    }
}

int main(int argc, char **argv)
{
    srand48(argc > 1 ? atoi(argv[1]) : 0);
    device = open_device();
    for (int i = 0; i < 2; i++)
        queues[i] = CREATE(clCreateCommandQueue, device.context, device.id, CL_QUEUE_PROFILING_ENABLE);
    program = build_source(&device, source, "");
    fill_random(host, BYTES);
    input = new_buffer(&device, BYTES, host);
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = new_buffer(&device, BYTES, NULL);
    cl_kernel kernel = new_kernel();
    CHECK(clEnqueueMarkerWithWaitList(queues[0], 0, NULL, &last));
    for (cl_ulong step = 0; step < STEPS; step++)
        take_step(&kernel, step);
    CHECK(clWaitForEvents(1, &last));
    while (callbacks)
        usleep(100);
    return 0;
}
