/* Four threads at work at once, each with a queue and a kernel of its own. A recorder must lose
 * no call, and keep an order in which every object is made before it is used.
 */
#include "support.h"

static Device shared;
static cl_program program;

static void *work(void *unused)
{
    Device dev = with_new_queue(&shared, 0);
    for (int round = 0; round < 20; round++)
        check_step_program(&dev, program);
    CHECK(clReleaseCommandQueue(dev.queue));
    return unused;
}

int main(void)
{
    shared = open_device();
    program = build_source(&shared, STEP_SOURCE, NULL);
    /* PoCL 3.1 can crash when two threads are the first to run a kernel. */
    check_step_program(&shared, program);

    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(work, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);

    CHECK(clReleaseProgram(program));
    close_device(&shared);
    return 0;
}
