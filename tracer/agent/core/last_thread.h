/* After `pthread_exit` in the main thread, the C library calls `exit` when the last thread ends. It
 * still counts Frida's threads, which were ended behind its back, so a watcher does that instead. */
#pragma once
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "arch/arch.h"

/* For threads of Frida's that could not be ended. They inherit the mask that Frida was given, which
 * is marked by leaving SIGSTKFLT unblocked: nothing sends that, and no program singles it out. */
static inline bool has_fridas_mask(pid_t id)
{
    enum { IGNORED = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1) | 1 << (SIGTRAP - 1) };
    char line[128];
    unsigned long long blocked = 0;
    snprintf(line, sizeof line, "/proc/self/task/%d/status", id);
    FILE *status = fopen(line, "re");
    while (status && fgets(line, sizeof line, status))
        sscanf(line, "SigBlk: %llx", &blocked);
    if (status)
        fclose(status);
    return (~(blocked | IGNORED) & 0x7fffffff) == (1 << (SIGSEGV - 1) | 1 << (SIGSTKFLT - 1));
}

static inline bool program_has_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    bool found = !folder;
    for (struct dirent *entry; !found && (entry = readdir(folder));) {
        pid_t id = atoi(entry->d_name);
        found = id && id != getpid() && id != thread_id() && !has_fridas_mask(id);
    }
    if (folder)
        closedir(folder);
    return found;
}

/* The link goes when the main thread has run its destructors and ended. */
static inline bool main_thread_runs(void) { return readlink("/proc/self/exe", &(char){0}, 1) == 1; }

static inline void *exit_after_last_thread(void *unused)
{
    (void)unused;
    while (main_thread_runs() || program_has_threads())
        usleep(20000);
    exit(0);
}

/* The destructor of a thread-specific value of the main thread's. */
static inline void start_exit_watcher(void *unused)
{
    pthread_t watcher;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    pthread_create(&watcher, NULL, exit_after_last_thread, unused);
}

static inline void when_this_thread_ends(void (*destructor)(void *))
{
    static pthread_key_t key;
    if (pthread_key_create(&key, destructor) == 0)
        pthread_setspecific(key, &key);
}
