/* Follows the program's references to objects that a snapshot may need later. */
#pragma once

typedef struct Tracked {
    void *handle;
    unsigned kind;
    unsigned references; /* zero if they are not counted */
    unsigned dependents; /* each holds one reference of ours */
    struct Tracked *owner;
    struct Tracked *next_queue, **queue_link;
    void *marker; /* of a queue: one of ours that did not complete in time */
    /* Of a queue that has had no command since it was drained: `queue_generation` then. */
    uint64_t drained_in;
    bool is_drained_in_trace;
} Tracked;

/* One retain, release or query of the count. A hooked loader may pass it on to a hooked driver. */
typedef struct {
    void *outer;
    Tracked *gone;
} Counting;

/* references.c. `t` is NULL for a call that is not recorded. */
void track_dependent(Thread *t, void *handle, unsigned kind, void *owner, unsigned owner_kind);
void track_kernel(Thread *t, void *kernel);
void track_older_queue(void *queue);
void forget_drain(void *queue);
Counting begin_retain(Thread *t, void *handle);
Counting begin_release(Thread *t, void *handle);
Counting begin_count_query(void *handle);
void hide_our_references(Counting counting, void *handle, uint32_t *count);
void end_counting(Counting counting);
/* False unless the program is known to hold a reference. */
bool retain_live_memory(void *memory);

/* queues.c */
void list_queue(Tracked *queue);
void unlist_queue(Tracked *queue);
/* Gives the event's status, which is not CL_COMPLETE if the wait timed out. */
int32_t await_event(void *queue, void *event);
/* Waits for the commands that are enqueued so far. With `in_trace`, a replay will wait there too. */
bool drain_queue(Thread *t, void *queue, bool in_trace);
/* The same for every queue but `except`, which may be NULL. */
void drain_queues(Thread *t, void *except, bool in_trace);

extern uint64_t queue_generation; /* zero while there are so few queues that all are drained each time */

/* Call it before and after a command is enqueued. NULL stands for any queue. */
static inline void note_command_on(void *queue)
{
    if (!LOAD(queue_generation))
        return;
    if (queue)
        forget_drain(queue);
    else
        NEXT(queue_generation);
}

static inline bool is_in_order(void *queue)
{
    return !(ASK(uint64_t, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES)
             & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}
