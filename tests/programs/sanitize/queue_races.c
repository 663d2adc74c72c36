/* Commands on two queues that use the same bytes. With an argument, events order them.
 * The run is lucky either way: the host sleeps between the two. Each case has its own buffer size. */
#include "support.h"
#include <unistd.h>

static const char *source =
    "kernel void store(global uint *p, uint from, uint value)\n"
    "{ p[from + get_global_id(0)] = value; }\n"
    "kernel void copy(global const uint *p, uint from, global uint *out)\n"
    "{ out[get_global_id(0)] = p[from + get_global_id(0)]; }\n"
    "kernel void count(global uint *p) { atomic_inc(p); }\n";

enum { ITEMS = 16, BYTES = ITEMS * sizeof(cl_uint) };

static Device dev;
static cl_command_queue first, second;
static cl_kernel store, copy, count;
static cl_mem shared, out;
static cl_event done;
static cl_uint waits, zeros[1024], fetched[1024];

#define GIVES_EVENT 0, NULL, &done
#define MAY_WAIT waits, waits ? &done : NULL, NULL

static cl_kernel storing(cl_mem buffer, cl_uint from, cl_uint value)
{
    SET_ARG(store, 0, buffer);
    SET_ARG(store, 1, from);
    SET_ARG(store, 2, value);
    return store;
}

static cl_kernel copying(cl_uint from)
{
    SET_ARG(copy, 0, shared);
    SET_ARG(copy, 1, from);
    SET_ARG(copy, 2, out);
    return copy;
}

#define RUN(queue, kernel, ...) \
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ITEMS}, NULL, __VA_ARGS__))

static void pause_host(void)
{
    CHECK(clFlush(first));
    usleep(20000);
}

static void next_case(size_t size)
{
    CHECK(clFinish(first));
    CHECK(clFinish(second));
    if (shared) {
        CHECK(clReleaseMemObject(shared));
        CHECK(clReleaseEvent(done));
    }
    shared = size ? new_buffer(&dev, size, zeros) : NULL;
}

static void racy_cases(void)
{
    next_case(256); /* a kernel reads what another writes */
    RUN(first, storing(shared, 0, 7), GIVES_EVENT);
    pause_host();
    RUN(second, copying(0), MAY_WAIT);

    next_case(260); /* a transfer overwrites what a kernel reads */
    RUN(first, copying(0), GIVES_EVENT);
    pause_host();
    CHECK(clEnqueueWriteBuffer(second, shared, CL_TRUE, 0, BYTES, zeros, MAY_WAIT));

    next_case(264); /* a transfer reads what a kernel writes */
    RUN(first, storing(shared, 0, 7), GIVES_EVENT);
    pause_host();
    CHECK(clEnqueueReadBuffer(second, shared, CL_TRUE, 0, BYTES, fetched, MAY_WAIT));

    next_case(268); /* two kernels write, one through a sub-buffer */
    cl_buffer_region region = {128, BYTES};
    cl_mem part = CREATE(clCreateSubBuffer, shared, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    RUN(first, storing(part, 0, 7), GIVES_EVENT);
    pause_host();
    RUN(second, storing(shared, 32, 8), MAY_WAIT);
    CHECK(clReleaseMemObject(part));

    next_case(272); /* two transfers, one of them a rectangle */
    CHECK(clEnqueueFillBuffer(first, shared, &waits, 4, 64, 8, GIVES_EVENT));
    pause_host();
    size_t origin[3] = {0}, sides[3] = {4, 2, 1};
    CHECK(clEnqueueReadBufferRect(second, shared, CL_TRUE, origin, origin, sides, 64, 0, 4, 0,
                                  fetched, MAY_WAIT));

    next_case(276); /* only atomics */
    SET_ARG(count, 0, shared);
    RUN(first, count, GIVES_EVENT);
    pause_host();
    RUN(second, count, MAY_WAIT);
}

/* Nothing orders these, but they use other bytes. */
static void sound_cases(void)
{
    next_case(512);
    RUN(first, storing(shared, 0, 7), GIVES_EVENT);
    RUN(second, storing(shared, ITEMS, 8), NO_EVENTS);
    RUN(second, copying(2 * ITEMS), NO_EVENTS);
    CHECK(clEnqueueReadBuffer(second, shared, CL_TRUE, BYTES, BYTES, fetched, NO_EVENTS));

    next_case(516);
    CHECK(clEnqueueFillBuffer(first, shared, &waits, 4, 4, 60, GIVES_EVENT));
    size_t origin[3] = {0}, sides[3] = {4, 2, 1};
    CHECK(clEnqueueReadBufferRect(second, shared, CL_TRUE, origin, origin, sides, 64, 0, 4, 0,
                                  fetched, NO_EVENTS));
}

int main(int argc, char **argv)
{
    (void)argv;
    waits = argc > 1;
    dev = open_device();
    first = dev.queue;
    second = CREATE(clCreateCommandQueue, dev.context, dev.id, 0);
    cl_program program = build_source(&dev, source, NULL);
    store = CREATE(clCreateKernel, program, "store");
    copy = CREATE(clCreateKernel, program, "copy");
    count = CREATE(clCreateKernel, program, "count");
    out = new_buffer(&dev, BYTES, zeros);
    racy_cases();
    sound_cases();
    next_case(0);
    return 0;
}
