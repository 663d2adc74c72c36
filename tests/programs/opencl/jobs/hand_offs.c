/* Two threads take turns to set one kernel's argument to 0, 1, 2 and so on, as fast as they can. */
#include "support.h"

#include <pthread.h>
#include <sched.h>

enum { TURNS = 2000, SPINS = 1000 };

static cl_kernel kernel;
static _Atomic int turn;

static void *take_turns(void *first)
{
    for (int mine = (intptr_t)first; mine < TURNS; mine += 2) {
        for (int spins = 1; turn != mine; spins++)
            if (spins % SPINS == 0)
                sched_yield();
        SET_ARG(kernel, 0, mine);
        turn = mine + 1;
    }
    return NULL;
}

int main(void)
{
    Device dev = open_device();
    kernel = build_kernel(&dev, "kernel void k(int turn) {}", "k", NULL);
    pthread_t other;
    EXPECT(pthread_create(&other, NULL, take_turns, (void *)1) == 0);
    take_turns(NULL);
    pthread_join(other, NULL);
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
}
