/* Releases a program, a parent buffer and the context, and goes on with what it made from them.
 * With an argument, it exits on any report to the context's error callback. */
#include "support.h"
#include "../../rounds.h"

static sem_t parent_destroyed;

static void on_error(const char *text, const void *detail, size_t size, void *user_data)
{
    (void)detail, (void)size, (void)user_data;
    fprintf(stderr, "%s\n", text);
    _exit(1);
}

static void on_destroyed(cl_mem memory, void *user_data)
{
    (void)memory, (void)user_data;
    sem_post(&parent_destroyed);
}

int main(int argc, char **argv)
{
    (void)argv;
    Device dev = open_device();
    dev.context = CREATE(clCreateContext, NULL, 1, &dev.id, argc > 1 ? on_error : NULL, NULL);
    dev.queue = CREATE(clCreateCommandQueue, dev.context, dev.id, 0);
    cl_kernel of_released = step_kernel(&dev);
    cl_program kept = build_source(&dev, "kernel void flip(global uint *d) { d[get_global_id(0)] ^= 7; }", NULL);
    cl_kernel of_kept = CREATE(clCreateKernel, kept, "flip");
    fprintf(stderr, "%u references\n", QUERY(cl_uint, clGetProgramInfo, kept, CL_PROGRAM_REFERENCE_COUNT));

    Block halves[2] = {random_block(), random_block()}, block = halves[1];
    cl_mem parent = new_buffer(&dev, sizeof halves, halves);
    cl_mem part = CREATE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION,
                         &(cl_buffer_region){sizeof block, sizeof block});
    sem_init(&parent_destroyed, 0, 0);
    CHECK(clSetMemObjectDestructorCallback(parent, on_destroyed, NULL));
    CHECK(clReleaseMemObject(parent));
    CHECK(clReleaseContext(dev.context));
    do {
        step_buffer(&dev, of_released, part);
        step_buffer(&dev, of_kept, part);
        block = stepped(block);
        for (int i = 0; i < WORDS; i++)
            block.word[i] ^= 7;
        expect_buffer(&dev, part, block);
    } while (next_round());
    CHECK(clReleaseMemObject(part));
    await_post(&parent_destroyed);
    return 0;
}
