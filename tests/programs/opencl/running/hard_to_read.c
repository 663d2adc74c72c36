/* Memory that a snapshot must read with care: hard_to_read MODE. */
#include "support.h"

static const char source[] =
    "kernel void advance(global const uint *in, global uint *out, uint delay) {\n"
    "    size_t i = get_global_id(0);\n"
    "    for (volatile uint turn = 0; turn < delay; turn++) {}\n"
    "    out[i] = in[i] * 5 + 3;\n"
    "}\n";

static Device dev;
static cl_kernel kernel;

static void advance(cl_command_queue queue, cl_mem in, cl_mem out, size_t first, cl_uint delay)
{
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    SET_ARG(kernel, 2, delay);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, &first, &(size_t){WORDS}, &(size_t){WORDS}, NO_EVENTS));
    CHECK(clFlush(queue));
}

/* Launch 0 is still at work in one half while launch 1 runs in the other. */
static void halves(void)
{
    Block input[2] = {random_block(), random_block()}, result[2];
    cl_mem buffer = new_buffer(&dev, sizeof input, input);
    cl_command_queue other = with_new_queue(&dev, 0).queue;
    advance(other, buffer, buffer, 0, 200000);
    advance(dev.queue, buffer, buffer, WORDS, 0);
    CHECK(clFinish(other));
    read_buffer(&dev, buffer, sizeof result, result);
    expect_block(&result[0], stepped(input[0]));
    expect_block(&result[1], stepped(input[1]));
}

/* Only the part of the host memory that is used can be accessed. */
static void reserved(void)
{
    Block *host = new_pages(2 * sizeof *host, PROT_READ | PROT_WRITE), input = *host = random_block();
    cl_mem buffer = CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, 2 * sizeof *host, host);
    revoke_pages(host + 1, sizeof *host);
    advance(dev.queue, buffer, buffer, 0, 0);
    expect_buffer(&dev, buffer, stepped(input));
}

/* Launch 1 writes a buffer that is declared read-only, and launch 2 one that is made just before
 * it. Nothing is read back. */
static void unread(void)
{
    Block input = random_block();
    cl_mem first = CREATE(clCreateBuffer, dev.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                          sizeof input, &input);
    cl_mem second = block_buffer(&dev, input);
    advance(dev.queue, first, second, 0, 0);
    advance(dev.queue, second, first, 0, 0);
    advance(dev.queue, first, new_buffer(&dev, sizeof input, NULL), 0, 0);
    CHECK(clFinish(dev.queue));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    dev = open_device();
    kernel = build_kernel(&dev, source, "advance", NULL);
    (!strcmp(argv[1], "halves") ? halves : !strcmp(argv[1], "reserved") ? reserved : unread)();
    return 0;
}
