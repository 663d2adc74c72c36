#include "last_thread.h"

#include "agent.h"
#include "quiet_fork.h"

#include <errno.h>

static Threads fridas_threads;

/* The link goes with the main thread. Reading it takes no descriptor from the program. */
static void *watch_main_thread(void *unused)
{
    (void)unused;
    char path;
    while (readlink("/proc/self/exe", &path, 1) == 1 || errno != ENOENT)
        sleep(1);
    return exit_after_last_thread(&fridas_threads);
}

static void before_fork(void) { await_sleep(&fridas_threads); }

EXPORTED void offtrace_outlast(const pid_t *threads, unsigned count)
{
    pthread_t watcher;
    fridas_threads.count = LESSER(count, MOST_THREADS);
    memcpy(fridas_threads.ids, threads, fridas_threads.count * sizeof *threads);
    pthread_atfork(before_fork, NULL, NULL);
    pthread_create(&watcher, NULL, watch_main_thread, NULL);
}
