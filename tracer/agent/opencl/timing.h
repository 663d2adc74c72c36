/* `--timing`: device times of commands, from queues that profile without the program's knowing. */
#pragma once

enum { MOST_QUEUE_WORDS = 32 };

static inline bool is_timing(const Thread *t) { return unlikely(t->session->timing) && !is_synthetic(t); }

/* Not the agent's own. `t` is NULL if the call is not being recorded. */
static inline bool is_programs_call(const Thread *t)
{
    if (t)
        return !is_synthetic(t);
    return !this_thread || !(this_thread->writing || this_thread->nesting.in_runtime);
}

/* One for each address that a queue has had. They are never freed. */
typedef struct TimedQueue {
    struct TimedQueue *same_bucket;
    void *address;
    void *device;
    bool known; /* the rest is about the queue that has the address now */
    int references; /* the program's */
    bool in_order, profiles;
    bool hidden; /* the program did not ask for profiling */
    size_t asked_bytes;
    uint64_t asked[MOST_QUEUE_WORDS];

    /* The rest is timing.c's. */
    struct TimedQueue *next_used;
    struct Timed *first, **last;
    unsigned uncollected;
    bool used, being_collected, look_again;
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

/* timing.c. `own` is the event again if the program did not ask for it. */
void time_command(Thread *t, const Frame *frame, void *queue, void *event, void *own);
void collect_times(Thread *t);
void put_times_aside(Thread *t); /* between records of the agent's own */
bool is_being_timed(void *event);
void hold_queue(void *queue);
void leave_queue(Thread *t, void *queue); /* `t` may be NULL */
