/* `--timing`: keeps each command's event until it is complete, and then writes its device times.
 *
 * Nothing here waits or flushes. Times are collected where the program learns of a completion, and
 * now and then as it enqueues.
 */
#pragma once
#include "events.h"

static inline bool is_timing(const Thread *t) { return unlikely(t->session->timing) && !is_synthetic(t); }

/* The uncollected commands of one queue. The rules set the first two fields, zero the others, and
 * never free it. */
typedef struct TimedCommands {
    const EventApi *api;
    bool in_order;
    bool is_listed, being_collected, look_again;
    unsigned uncollected;
    struct TimedCommands *next_listed;
    struct Timed *first, **last;
} TimedCommands;

/* Takes over a reference to the event. `queue` and `device` are ids. */
void add_timed(Thread *t, TimedCommands *commands, const Frame *call, void *event, uint64_t queue,
               uint64_t device);
void collect_times(Thread *t);
void annotate_times(Thread *t); /* between the agent's own records */
bool is_being_timed(void *event);
/* The program has released the queue. `t` is NULL if that call is not recorded. */
void finish_timing(Thread *t, TimedCommands *commands);
