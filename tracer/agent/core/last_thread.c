#include "last_thread.h"

#include "agent.h"

#include <errno.h>

static Threads fridas_threads;

/* The link goes with the main thread. Reading it takes no descriptor from the program. */
static void *watch_main_thread(void *unused)
{
    (void)unused;
    char path;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL); /* or it would be taken for one of Frida's */
    while (readlink("/proc/self/exe", &path, 1) == 1 || errno != ENOENT)
        sleep(1);
    return exit_after_last_thread(&fridas_threads);
}

/* Frida's threads are sent here: see record/retiring.py. */
EXPORTED void offtrace_rest(void)
{
    for (;;)
        pause();
}

EXPORTED void offtrace_outlast(const pid_t *threads, unsigned count)
{
    pthread_t watcher;
    fridas_threads.count = LESSER(count, MOST_THREADS);
    memcpy(fridas_threads.ids, threads, fridas_threads.count * sizeof *threads);
    pthread_create(&watcher, NULL, watch_main_thread, NULL);
}
