/* A process whose main thread calls pthread_exit ends with its last thread, and Frida's never end.
 * The gate and the agent each make up for that, in the processes that they have had hooked. */
#pragma once
#include <dirent.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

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

/* The body of a thread, for when the main one has ended. */
static inline void *exit_after_last_thread(void *fridas_threads)
{
    for (Threads left;; usleep(5000)) {
        list_threads(&left, fridas_threads);
        if (left.count > 0 && left.count <= 2) /* this one, and what remains of the main thread */
            exit(0);
    }
    return NULL;
}
