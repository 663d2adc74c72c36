/* A second thread loads OpenCL while the main thread, which has a handler for faults, allocates. */
#include "reloading.h"
#include <signal.h>

static _Atomic int done;

static void on_fault(int number) { _exit(number); }

static void *use_opencl(void *unused)
{
    void *library = load_opencl();
    struct sigaction now;
    EXPECT(sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_handler == on_fault);
    round_trip_through(library);
    done = 1;
    return unused;
}

int main(int count, char **words)
{
    (void)words;
    signal(SIGSEGV, on_fault);
    if (count > 1)
        return use_opencl(NULL) != NULL;
    pthread_t thread = start_thread(use_opencl, NULL);
    for (int i = 0; !done; i++) {
        void *volatile memory = malloc(5000 + i % 500);
        free(memory);
        if (i % 10000 == 0)
            usleep(100);
    }
    join_thread(thread);
    return 0;
}
