/* Long runs for the flight recorder: long_runs MODE STEPS. Each checks its own results. */
#include "common.h"

#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>

enum { N = 256, WORKERS = 3 };

static const char *SOURCE = "kernel void count(global uint *a, global const uint *by) {\n"
                            "    a[get_global_id(0)] += by[0];\n"
                            "#ifdef WRONG\n"
                            "    a[5] = 0;\n"
                            "#endif\n"
                            "}\n"
                            "kernel void root(global float *a, float x) { a[get_global_id(0)] += sqrt(x); }\n";

static Device device;
static cl_program program;
static int steps;

typedef struct {
    Device device;
    cl_kernel kernel;
    cl_mem values;
    cl_uint launches;
} Counter;

/* The kernel's second buffer never changes. */
static Counter new_counter(size_t constant_bytes)
{
    cl_uint zeros[N] = {0}, *constant = malloc(constant_bytes);
    fill_random(constant, constant_bytes);
    constant[0] = 1;
    Counter c = {device, CREATE(clCreateKernel, program, "count"), new_buffer(&device, sizeof zeros, zeros), 0};
    c.device.queue = CREATE(clCreateCommandQueue, device.context, device.id, 0);
    cl_mem by = new_buffer(&device, constant_bytes, constant);
    SET_ARG(c.kernel, 0, c.values);
    SET_ARG(c.kernel, 1, by);
    free(constant);
    return c;
}

static void count(Counter *c, int launches)
{
    for (int i = 0; i < launches; i++) {
        cl_uint values[N];
        cl_event done;
        launch(&c->device, c->kernel, N);
        if (++c->launches % 7)
            continue;
        CHECK(clEnqueueReadBuffer(c->device.queue, c->values, CL_FALSE, 0, sizeof values, values, 0, NULL, &done));
        launch(&c->device, c->kernel, N);
        CHECK(clWaitForEvents(1, &done));
        CHECK(clReleaseEvent(done));
        EXPECT(values[N - 1] == c->launches++);
        i++;
    }
    CHECK(clFinish(c->device.queue));
}

static void *work(void *unused)
{
    Counter counter = new_counter(64);
    count(&counter, steps);
    return unused;
}

static void *await_end(void *end)
{
    CHECK(clWaitForEvents(1, end));
    return NULL;
}

/* One thread waits in the driver for the whole run. */
static void threads(void)
{
    pthread_t waiter, workers[WORKERS];
    cl_event end = CREATE(clCreateUserEvent, device.context);
    pthread_create(&waiter, NULL, await_end, &end);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    CHECK(clSetUserEventStatus(end, CL_COMPLETE));
    pthread_join(waiter, NULL);
}

/* Says "running" after `steps` launches, and goes on until it is killed. It outlives SIGTERM. */
static void endless(void)
{
    Counter counter = new_counter(200000);
    signal(SIGTERM, SIG_IGN);
    count(&counter, steps);
    printf("running %d\n", getpid());
    fflush(stdout);
    for (;; usleep(10000))
        count(&counter, 5);
}

/* An attach needs nothing from before it here. Each round has a call that fails. */
static void fresh_arguments(void)
{
    for (int round = 0;; round++, usleep(20000)) {
        Counter counter = new_counter(64);
        count(&counter, 8);
        EXPECT_STATUS(CL_INVALID_ARG_INDEX, clSetKernelArg(counter.kernel, 9, 4, &steps));
        CHECK(clReleaseCommandQueue(counter.device.queue));
        if (round == steps)
            printf("running %d\n", getpid()), fflush(stdout);
    }
}

static void echo(void *data, size_t size)
{
    cl_mem buffer = new_buffer(&device, size, data);
    read_buffer(&device, buffer, size, data);
    CHECK(clReleaseMemObject(buffer));
}

/* Reads back integers with the bits of NaNs, and probes for what is not there. */
static void false_alarms(void)
{
    static const cl_uint backgrounds[] = {0, 7, -1, INT_MAX, 1000000000, 0xff102030};
    static const cl_uint patterns[] = {-1, -2, INT_MAX, 0x7fc00000, 0xffc00000, 0x7ff80000};
    cl_uint words[N];
    for (int p = 0; p < 6; p++) {
        for (int b = 0; b < 6; b++) {
            if (p > 2 && (b == 0 || b == 3 || b == 4)) /* those are floats, for all that bytes can tell */
                continue;
            for (int i = 0; i < N; i++)
                words[i] = i == 37 ? patterns[p] : backgrounds[b];
            echo(words, sizeof words);
        }
        for (int i = 0; i < N; i++)
            words[i] = i == 37 ? patterns[p] : i * 2654435761u;
        echo(words, sizeof words);
    }
    struct { float distance, weight, cost; int parent; } nodes[N];
    double doubles[N];
    for (int i = 0; i < N; i++) {
        nodes[i].distance = nodes[i].weight = nodes[i].cost = 1 + i;
        nodes[i].parent = INT_MAX;
        doubles[i] = sqrt(2 + i);
    }
    memcpy(&doubles[37], &patterns[3], 4);
    echo(nodes, sizeof nodes);
    echo(doubles, sizeof doubles - 8);
    EXPECT_STATUS(CL_DEVICE_NOT_FOUND, clGetDeviceIDs(device.platform, CL_DEVICE_TYPE_ACCELERATOR, 0, NULL, words));
    EXPECT(clGetDeviceInfo(device.id, 0xffff, 0, NULL, NULL) != CL_SUCCESS);
    /* Here only the kernel's signature tells. */
    Counter counter = new_counter(64);
    cl_uint almost = patterns[3] - 1;
    CHECK(clEnqueueFillBuffer(counter.device.queue, counter.values, &almost, 4, 0, sizeof words, 0, NULL, NULL));
    launch(&counter.device, counter.kernel, N);
    read_buffer(&counter.device, counter.values, sizeof words, words);
    EXPECT(words[0] == patterns[3]);
}

/* Launch 27 makes a NaN in a buffer that is not used again until the end. */
static void early_nan(void)
{
    float values[N] = {0};
    cl_kernel root = CREATE(clCreateKernel, program, "root");
    cl_mem buffer = new_buffer(&device, sizeof values, values);
    SET_ARG(root, 0, buffer);
    for (int step = 0; step <= 27; step++) {
        float x = step == 27 ? -1 : step;
        SET_ARG(root, 1, x);
        launch(&device, root, N);
    }
    CHECK(clFinish(device.queue));
    work(NULL);
    read_buffer(&device, buffer, sizeof values, values);
    EXPECT(isnan(values[0]));
}

static void failing(void)
{
    Counter counter = new_counter(64);
    count(&counter, steps);
    EXPECT_STATUS(CL_INVALID_ARG_INDEX, clSetKernelArg(counter.kernel, 9, 4, &steps));
    count(&counter, steps);
}

/* Random uploads, between which there is at first a launch and later none. */
static void uploads(void)
{
    static cl_uint data[4096];
    Counter counter = new_counter(64);
    cl_mem buffer = new_buffer(&device, sizeof data, NULL);
    for (int step = 0; step < steps; step++) {
        fill_random(data, sizeof data);
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
        count(&counter, step < steps / 2);
    }
    count(&counter, 8);
}

/* Each of these records is larger than a ring's payload. */
static void long_sources(void)
{
    enum { SIZE = 5 << 20 };
    char *source = calloc(SIZE + 1, 1);
    Counter counter = new_counter(64);
    for (int step = 0; step < steps; step++) {
        memset(source, 'a' + step, SIZE);
        CHECK(clReleaseProgram(CREATE(clCreateProgramWithSource, device.context, 1, (const char **)&source, NULL)));
        count(&counter, 8);
    }
}

static void large(void)
{
    Counter counter = new_counter(64);
    cl_mem untouched = new_buffer(&device, 256 << 20, NULL);
    SET_ARG(counter.kernel, 0, untouched);
    for (int step = 0; step < steps; step++)
        launch(&counter.device, counter.kernel, N);
    CHECK(clFinish(counter.device.queue));
}

static void polling(void)
{
    Counter counter = new_counter(64);
    count(&counter, 20);
    for (int step = 0; step < steps; step++)
        CHECK(clFlush(counter.device.queue));
}

int main(int argc, char **argv)
{
    static const struct { const char *name; void (*run)(void); } modes[] = {
        {"threads", threads}, {"endless", endless}, {"false_alarms", false_alarms},
        {"early_nan", early_nan}, {"failing", failing}, {"uploads", uploads},
        {"fresh_arguments", fresh_arguments}, {"long_sources", long_sources}, {"large", large},
        {"polling", polling},
    };
    EXPECT(argc == 3);
    steps = atoi(argv[2]);
    device = open_device();
    program = build_source(&device, SOURCE, "");
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    puts("done");
}
