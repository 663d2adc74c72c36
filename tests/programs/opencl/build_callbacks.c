/* Callbacks of a build, a compilation and a link, each of which makes a buffer. They may run inside
 * the call, but are the program's calls and not the driver's, so a replayer must make them too.
 */
#include "support.h"

static Device dev;
static Block input;
static sem_t called;

static void CL_CALLBACK on_built(cl_program program, void *buffer)
{
    (void)program;
    *(cl_mem *)buffer = block_buffer(&dev, input);
    sem_post(&called);
}

int main(void)
{
    EXPECT(sem_init(&called, 0, 0) == 0);
    dev = open_device();
    input = random_block();
    cl_mem buffers[3];
    cl_program built = source_program(&dev, STEP_SOURCE), unit = source_program(&dev, STEP_SOURCE);

    CHECK(clBuildProgram(built, 1, &dev.id, NULL, on_built, &buffers[0]));
    await_post(&called);
    CHECK(clCompileProgram(unit, 1, &dev.id, NULL, 0, NULL, NULL, on_built, &buffers[1]));
    await_post(&called);
    cl_program linked = CREATE(clLinkProgram, dev.context, 1, &dev.id, NULL, 1, &unit, on_built,
                               &buffers[2]);
    await_post(&called);

    check_step_program(&dev, built);
    check_step_program(&dev, linked);
    for (int i = 0; i < 3; i++) {
        expect_buffer(&dev, buffers[i], input);
        CHECK(clReleaseMemObject(buffers[i]));
    }
    CHECK(clReleaseProgram(built));
    CHECK(clReleaseProgram(unit));
    CHECK(clReleaseProgram(linked));
    close_device(&dev);
    return 0;
}
