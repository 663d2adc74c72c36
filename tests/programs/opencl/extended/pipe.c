/* Data that passes from one kernel to the next through a pipe. A recorder must not try to read the
 * pipe, and a replayer must make it and pass it as it would a buffer.
 */
#include "extended.h"

static const char *source =
    "kernel void produce(global const uint *in, global uint *channel) {\n"
    "    for (int i = 0; i < 1024; i++) channel[++channel[0]] = in[i];\n"
    "}\n"
    "kernel void consume(global uint *out, global const uint *channel) {\n"
    "    for (uint i = 0; i < channel[0]; i++) out[i] = channel[1 + i] * 5 + 3;\n"
    "}\n";

int main(void)
{
    Device dev = open_extended();
    Block input = random_block();
    cl_mem pipe = CREATE(clCreatePipe, dev.context, 0, sizeof(cl_uint), WORDS, NULL);
    EXPECT(QUERY(cl_uint, clGetPipeInfo, pipe, CL_PIPE_MAX_PACKETS) == WORDS);
    cl_mem ends[2] = {block_buffer(&dev, input), new_buffer(&dev, sizeof input, NULL)};

    for (int i = 0; i < 2; i++) {
        cl_kernel kernel = build_kernel(&dev, source, i ? "consume" : "produce", NULL);
        SET_ARG(kernel, 0, ends[i]);
        SET_ARG(kernel, 1, pipe);
        launch(&dev, kernel, 1);
        CHECK(clReleaseKernel(kernel));
    }
    expect_buffer(&dev, ends[1], stepped(input));

    CHECK(clReleaseMemObject(ends[0]));
    CHECK(clReleaseMemObject(ends[1]));
    CHECK(clReleaseMemObject(pipe));
    close_device(&dev);
    return 0;
}
