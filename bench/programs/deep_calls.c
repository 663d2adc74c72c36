/* deep_calls PLATFORM CALLS DEPTH: flushes an empty queue from under DEPTH frames. Prints the
 * seconds that the calls took. */
#include "bench.h"

static __attribute__((noipa)) void descend(cl_command_queue queue, int calls, int depth)
{
    if (depth > 1)
        descend(queue, calls, depth - 1);
    for (int i = 0; depth == 1 && i < calls; i++)
        CHECK(clFlush(queue));
    __asm__ volatile(""); /* no tail call */
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    Device dev = open_platform(argv[1]);
    double start = seconds_now();
    descend(dev.queue, atoi(argv[2]), atoi(argv[3]));
    printf("%.9f\n", seconds_now() - start);
    close_device(&dev);
}
