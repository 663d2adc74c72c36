/* blocks PLATFORM COUNT KIND...: see blocks.h. The other kinds are `buffers` (in the host's memory),
 * `mappings` (buffers that stay mapped), `svm`, `queues`, `objects` (sub-buffers, kernels, programs and
 * events) and `reads` (`launches`, each with a read that does not block). */
#include "bench.h"
#include "blocks.h"

enum { BYTES = ITEMS * sizeof(float), ALIGNMENT = 512, PARTS = 64 };

static const char *source = "kernel void root(global float *values, float step)"
                            "{ int i = get_global_id(0); values[i] = sqrt(values[i] + step); }";
static Device dev;
static cl_program program;
static cl_kernel kernel;
static float values[ITEMS];
static struct Block {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_program program;
    cl_event event;
    cl_mem buffer;
    int number; /* in the buffer's name */
    float *svm, *mapped, *host;
} blocks[MOST_BLOCKS];

static void make(int block)
{
    static cl_mem pool;
    static int buffers, parts;
    struct Block *b = &blocks[block];
    b->queue = is(block, "queues") ? CREATE(clCreateCommandQueue, dev.context, dev.id, 0) : dev.queue;
    b->kernel = is(block, "objects") ? CREATE(clCreateKernel, program, "root") : kernel;
    if (is(block, "svm")) {
        b->svm = clSVMAlloc(dev.context, CL_MEM_READ_WRITE, BYTES, 0);
        CHECK(clEnqueueSVMMemcpy(b->queue, CL_TRUE, b->svm, values, BYTES, 0, NULL, NULL));
    } else if (is(block, "objects")) {
        cl_buffer_region part = {parts++ % PARTS * ALIGNMENT, BYTES};
        if (!part.origin) {
            pool = new_buffer(&dev, PARTS * ALIGNMENT, NULL);
            buffers++;
        }
        b->buffer = CREATE(clCreateSubBuffer, pool, 0, CL_BUFFER_CREATE_TYPE_REGION, &part);
        b->number = ++buffers;
        CHECK(clEnqueueWriteBuffer(b->queue, b->buffer, CL_TRUE, 0, BYTES, values, 0, NULL, NULL));
        /* Builds would take all the time. */
        b->program = CREATE(clCreateProgramWithSource, dev.context, 1, &source, NULL);
    } else if (is(block, "buffers")) {
        b->host = calloc(1, BYTES);
        b->buffer = CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, BYTES, b->host);
        b->number = ++buffers;
    } else if (owner_of(block) == block) {
        b->buffer = new_buffer(&dev, BYTES, values);
        b->number = ++buffers;
    } else {
        b->buffer = blocks[owner_of(block)].buffer;
    }
}

static void unmap(struct Block *b)
{
    if (b->mapped)
        CHECK(clEnqueueUnmapMemObject(b->queue, b->buffer, b->mapped, 0, NULL, NULL));
}

static void compute(int block, float step)
{
    struct Block *b = &blocks[block];
    unmap(b);
    if (b->svm)
        CHECK(clSetKernelArgSVMPointer(b->kernel, 0, b->svm));
    else
        SET_ARG(b->kernel, 0, b->buffer);
    SET_ARG(b->kernel, 1, step);
    CHECK(clEnqueueNDRangeKernel(b->queue, b->kernel, 1, NULL, (size_t[]){ITEMS}, NULL, 0, NULL,
                                 b->program && !b->event ? &b->event : NULL));
}

static void fetch(int block)
{
    struct Block *b = &blocks[block];
    if (b->svm)
        CHECK(clEnqueueSVMMemcpy(b->queue, CL_TRUE, values, b->svm, BYTES, 0, NULL, NULL));
    else if (is(block, "mappings"))
        b->mapped = CREATE(clEnqueueMapBuffer, b->queue, b->buffer, CL_TRUE, CL_MAP_READ, 0, BYTES, 0,
                           NULL, NULL);
    else if (is(block, "reads"))
        CHECK(clEnqueueReadBuffer(b->queue, b->buffer, CL_FALSE, 0, BYTES,
                                  b->host = b->host ?: malloc(BYTES), 0, NULL, NULL));
    else
        CHECK(clEnqueueReadBuffer(b->queue, b->buffer, CL_TRUE, 0, BYTES, values, 0, NULL, NULL));
}

static void print_name(int block)
{
    struct Block *b = &blocks[owner_of(block)];
    b->svm ? printf("%p\n", b->svm) : printf("buffer#%d\n", b->number);
}

static void destroy(int block)
{
    struct Block *b = &blocks[block];
    unmap(b);
    if (b->mapped)
        CHECK(clFinish(b->queue));
    if (b->svm)
        clSVMFree(dev.context, b->svm);
    if (b->number)
        CHECK(clReleaseMemObject(b->buffer));
    if (b->queue != dev.queue)
        CHECK(clReleaseCommandQueue(b->queue));
    if (b->program) {
        CHECK(clReleaseEvent(b->event));
        CHECK(clReleaseKernel(b->kernel));
        CHECK(clReleaseProgram(b->program));
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc > 1);
    dev = open_platform(argv[1]);
    program = build_source(&dev, source, NULL);
    kernel = CREATE(clCreateKernel, program, "root");
    return run_blocks(argc - 2, argv + 2);
}
