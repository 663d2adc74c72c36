/* Frida's threads tidy up for a moment after they have placed the hooks. A child that is forked
 * while one of them holds a lock hangs at its first dlopen, so a fork waits until they all sleep. */
#pragma once
#include "last_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static inline bool is_awake(pid_t id)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    text[size > 0 ? size : 0] = 0;
    const char *name_end = strrchr(text, ')');
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

static inline void await_sleep(const Threads *fridas_threads)
{
    /* At first they also sleep between messages, so one look is not enough. */
    enum { FIRST_LOOKS = 20, MOST_LOOKS = 5000, PAUSE_US = 1000 };
    static bool has_settled;
    int error = errno, needed = has_settled || !fridas_threads->count ? 1 : FIRST_LOOKS;
    for (int look = 0, quiet = 0; quiet < needed && look < MOST_LOOKS; look++) {
        if (look)
            usleep(PAUSE_US);
        quiet++;
        for (int i = 0; i < fridas_threads->count; i++)
            quiet *= !is_awake(fridas_threads->ids[i]);
    }
    has_settled = fridas_threads->count;
    errno = error;
}
