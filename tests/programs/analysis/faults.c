/* One fault of each kind that `check` knows, and beside them what looks alike and is sound.
 * Each case has buffers of its own size, which is how the tests tell them apart. */
#include "support.h"

static const char *source =
    "kernel void add(global uint *sums, global uint *terms) { sums[0] += terms[0]; }\n";

static Device dev;
static cl_kernel add;
static Block first, second, fetched;

static void send(cl_mem buffer, size_t size, const Block *data)
{
    CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, size, data, NO_EVENTS));
}

static void run(cl_mem sums, cl_mem terms)
{
    SET_ARG(add, 0, sums);
    SET_ARG(add, 1, terms);
    launch(&dev, add, 1);
}

static void with_buffers(size_t size, void (*body)(size_t size, cl_mem sums, cl_mem terms))
{
    cl_mem sums = new_buffer(&dev, size, NULL), terms = new_buffer(&dev, size, NULL);
    body(size, sums, terms);
    CHECK(clFinish(dev.queue));
    CHECK(clReleaseMemObject(sums));
    CHECK(clReleaseMemObject(terms));
}

static void sends_again(size_t size, cl_mem sums, cl_mem terms)
{
    for (int i = 0; i < 4; i++) {
        send(terms, size, &first);
        run(sums, terms);
    }
}

static void resets_what_a_kernel_wrote(size_t size, cl_mem sums, cl_mem terms)
{
    for (int i = 0; i < 4; i++) {
        send(sums, size, &first);
        run(sums, terms);
    }
}

static void sends_back(size_t size, cl_mem sums, cl_mem terms)
{
    run(sums, terms);
    CHECK(clEnqueueReadBuffer(dev.queue, sums, CL_FALSE, 0, size, &fetched, NO_EVENTS));
    CHECK(clFinish(dev.queue));
    send(sums, size, &fetched);
    run(sums, terms);
}

static void changes_on_the_host(size_t size, cl_mem sums, cl_mem terms)
{
    run(sums, terms);
    read_buffer(&dev, sums, size, &fetched);
    fetched.word[1]++;
    send(sums, size, &fetched);
    run(sums, terms);
}

static void overwrites(size_t size, cl_mem sums, cl_mem terms)
{
    send(terms, size, &first);
    send(terms, size, &second);
    run(sums, terms);
}

static void never_uses(size_t size, cl_mem sums, cl_mem terms)
{
    send(terms, size, &first);
    run(sums, sums);
}

static void uses_through_a_part(size_t size, cl_mem sums, cl_mem terms)
{
    cl_buffer_region region = {0, 64};
    cl_mem part = CREATE(clCreateSubBuffer, terms, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    send(terms, size, &first);
    run(sums, part);
    CHECK(clFinish(dev.queue));
    CHECK(clReleaseMemObject(part));
}

int main(void)
{
    dev = open_device();
    first = random_block();
    second = random_block();
    cl_program program = build_source(&dev, source, NULL);
    add = CREATE(clCreateKernel, program, "add");
    CHECK(clReleaseProgram(program));
    (void)QUERY(cl_uint, clGetProgramInfo, program, CL_PROGRAM_NUM_DEVICES); /* `add` holds it */
    CHECK(clReleaseProgram(build_source(&dev, source, NULL)));

    with_buffers(100, sends_again);
    with_buffers(200, resets_what_a_kernel_wrote);
    with_buffers(300, sends_back);
    with_buffers(400, changes_on_the_host);
    with_buffers(500, overwrites);
    with_buffers(600, never_uses);
    with_buffers(700, uses_through_a_part);
    for (int i = 0; i < 5; i++)
        CHECK(clReleaseMemObject(new_buffer(&dev, 800, NULL)));
    CHECK(clRetainMemObject(new_buffer(&dev, 900, NULL)));
    for (int i = 0; i < 3; i++)
        EXPECT_STATUS(CL_INVALID_ARG_INDEX, clSetKernelArg(add, 9, sizeof i, &i));

    CHECK(clReleaseKernel(add));
    close_device(&dev);
    return 0;
}
