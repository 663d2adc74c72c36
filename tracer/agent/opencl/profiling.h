/* `--timing` for OpenCL: queues profile without the program's knowing. */
#pragma once
#include "core/timing.h"

enum { MOST_QUEUE_WORDS = 32 };

/* One for each address that a queue has had. They are never freed. */
typedef struct TimedQueue {
    struct TimedQueue *same_bucket;
    void *address;
    void *device;
    bool known; /* the rest is about the queue that has the address now */
    int references; /* the program's */
    bool profiles;
    bool hidden; /* the program did not ask for profiling */
    size_t asked_bytes;
    uint64_t asked[MOST_QUEUE_WORDS];
    TimedCommands commands;
} TimedQueue;

/* profiling.c: turns profiling on, and hides that. */
TimedQueue *known_queue(void *queue); /* or NULL */
TimedQueue *timed_queue(void *queue); /* of a queue that the driver has accepted */
/* These work while nothing is being recorded too: a window may open later. */
bool add_profiling(Thread *t, uint64_t *flags);
const uint64_t *with_profiling(Thread *t, const uint64_t *asked, uint64_t *widened);
void made_queue(void *queue, bool hidden, const uint64_t *asked);
bool hides_profiling(void *queue);
bool hides_times(void *event);
int32_t answer_without_profiling(void *queue, unsigned name, size_t room, void *answer,
                                 uint64_t *size);
void switch_profiling(void *queue, uint64_t flags, bool enable, uint64_t *old_flags);

/* `own` is the event again if the program did not ask for it. */
void time_command(Thread *t, const Frame *frame, void *queue, void *event, void *own);
void hold_queue(void *queue);
void leave_queue(Thread *t, void *queue); /* `t` may be NULL */
