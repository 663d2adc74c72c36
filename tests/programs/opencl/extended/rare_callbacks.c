/* A context's error callback and a program's release callback, each of which makes a buffer. They
 * run inside a call, one that fails at that, but a replayer must still make their calls.
 */
#include "extended.h"

static Device lasting;
static Block input;

static void CL_CALLBACK on_error(const char *text, const void *details, size_t size, void *buffer)
{
    (void)details, (void)size;
    EXPECT(strstr(text, "pipe"));
    *(cl_mem *)buffer = block_buffer(&lasting, input);
}

static void CL_CALLBACK on_release(cl_program program, void *buffer)
{
    (void)program;
    *(cl_mem *)buffer = block_buffer(&lasting, input);
}

int main(void)
{
    lasting = open_extended();
    input = random_block();
    cl_mem made[2] = {NULL, NULL};
    cl_int status;

    cl_context context = CREATE(clCreateContext, NULL, 1, &lasting.id, on_error, &made[0]);
    EXPECT(!clCreatePipe(context, 0, 0, 0, NULL, &status));
    EXPECT_STATUS(CL_INVALID_PIPE_SIZE, status);
    CHECK(clReleaseContext(context));

    cl_program program = source_program(&lasting, STEP_SOURCE);
    CHECK(clSetProgramReleaseCallback(program, on_release, &made[1]));
    CHECK(clReleaseProgram(program));

    for (int i = 0; i < 2; i++) {
        expect_buffer(&lasting, made[i], input);
        CHECK(clReleaseMemObject(made[i]));
    }
    close_device(&lasting);
    return 0;
}
