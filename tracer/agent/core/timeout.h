/* Bounds each wait of the program's for offtrace. A slow recorder is waited for, so that nothing is
 * lost. One that is stopped, as by Ctrl-Z, is given up after a second. */
#pragma once
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "arch/arch.h"
#include "layout.h"

enum { TICK_NS = 250000000, MOST_STOPPED_TICKS = 4, MOST_TICKS = 4 * STALL_SECONDS };

/* Ticks are counted, not the time, so it does not count while the program is stopped too. */
typedef struct {
    int peer; /* the process that is waited for */
    int ticks, stopped_ticks;
    int64_t next_tick_ns;
} Timeout;

static inline int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline bool is_stopped(int pid)
{
    char path[32], stat[64] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    system_call(SYS_read, file, (long)stat, sizeof stat - 1, 0);
    system_call(SYS_close, file, 0, 0, 0);
    const char *name_end = strrchr(stat, ')');
    return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}

static inline bool found_stopped(const Timeout *timeout) { return timeout->stopped_ticks >= MOST_STOPPED_TICKS; }
static inline bool was_given_up(const Timeout *timeout) { return found_stopped(timeout) || timeout->ticks >= MOST_TICKS; }

/* Call it at least once a tick while waiting. */
static inline bool has_expired(Timeout *timeout)
{
    int64_t now = monotonic_ns();
    if (!was_given_up(timeout) && now >= timeout->next_tick_ns) {
        if (timeout->next_tick_ns) {
            timeout->ticks++;
            timeout->stopped_ticks = is_stopped(timeout->peer) ? timeout->stopped_ticks + 1 : 0;
        }
        timeout->next_tick_ns = now + TICK_NS;
    }
    return was_given_up(timeout);
}
