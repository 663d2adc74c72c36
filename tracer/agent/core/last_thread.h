/* A process whose main thread calls pthread_exit ends with its last thread, and Frida's never end.
 * The gate and the agent each make up for that, in the processes that they have had hooked. */
#pragma once
#include <dirent.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "arch/x86_64.h"

enum { MOST_THREADS = 1024 };

typedef struct {
    int count;
    pid_t ids[MOST_THREADS];
} Threads;

static inline bool has_thread(const Threads *threads, pid_t id)
{
    for (int i = 0; i < threads->count; i++)
        if (threads->ids[i] == id)
            return true;
    return false;
}

static inline void list_threads(Threads *threads, const Threads *except)
{
    DIR *folder = opendir("/proc/self/task");
    threads->count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t id = atoi(entry->d_name);
        if (id && !has_thread(except, id) && threads->count < MOST_THREADS)
            threads->ids[threads->count++] = id;
    }
    if (folder)
        closedir(folder);
}

/* Frida starts more threads when it likes. They inherit the mask that it was given, which is
 * marked by letting SIGSTKFLT through: nothing sends that, and no program spares it. */
static inline bool has_fridas_mask(pid_t id)
{
    enum { UNTOLD = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1) | 1 << (SIGTRAP - 1) };
    char line[128];
    unsigned long long blocked = 0;
    snprintf(line, sizeof line, "/proc/self/task/%d/status", id);
    FILE *status = fopen(line, "re");
    while (status && fgets(line, sizeof line, status))
        sscanf(line, "SigBlk: %llx", &blocked);
    if (status)
        fclose(status);
    return (~(blocked | UNTOLD) & 0x7fffffff) == (1 << (SIGSEGV - 1) | 1 << (SIGSTKFLT - 1));
}

/* The body of a thread, for when the main one has ended. */
static inline void *exit_after_last_thread(void *fridas_threads)
{
    for (Threads left;; usleep(20000)) {
        list_threads(&left, fridas_threads);
        bool is_over = left.count > 0;
        for (const pid_t *id = left.ids; is_over && id < left.ids + left.count; id++)
            is_over = *id == getpid() || *id == thread_id() || has_fridas_mask(*id);
        if (is_over)
            exit(0);
    }
    return NULL;
}
