/* Keeps each command's event until it is complete, and then writes its times.
 *
 * Nothing here waits or flushes. Times are collected where the program learns of a completion,
 * and now and then as it enqueues.
 */
#include "rules.h"

enum { COLLECT_EVERY = 512, ROWS_IN_A_NOTE = 128, CLOCK_SAMPLES = 16 /* of those */ };

typedef struct Timed {
    struct Timed *next; /* first, so that the last link is the newest command */
    void *event;
    uint64_t queue, device;
    int64_t tid, called_ns;
} Timed;

/* A row of a "times" note. The thread and the time of entry name the call. */
typedef struct {
    int64_t tid, called_ns, delay_ns, duration_ns;
} Row;

typedef struct {
    uint64_t queue, device;
    size_t count;
    Row rows[ROWS_IN_A_NOTE];
} Rows;

static TimedQueue *used_queues;

/* The parent's commands do not complete in a child. */
static void forget_all(void)
{
    for (TimedQueue *q = used_queues; q; q = q->next_used) {
        q->first = NULL;
        q->last = &q->first;
        q->being_collected = false;
    }
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

typedef struct Clock {
    struct Clock *next;
    uint64_t device;
    int64_t offset;
} Clock;

/* What to add to a device's time to get the trace's. Each command bounds it, and it moves only as
 * far as it must: so it settles on the truth, and follows a clock that drifts. */
static int64_t clock_offset(uint64_t device, int64_t least, int64_t most)
{
    static Clock *clocks;
    lock_state();
    Clock *clock = clocks;
    while (clock && clock->device != device)
        clock = clock->next;
    if (!clock) {
        clock = allocate(sizeof *clock);
        *clock = (Clock){clocks, device, least};
        clocks = clock;
    }
    clock->offset = LESSER(clock->offset, most);
    if (clock->offset < least)
        clock->offset = least;
    int64_t offset = clock->offset;
    unlock_state();
    return offset;
}

static void put_rows(Thread *t, Rows *rows)
{
    if (!rows->count)
        return;
    begin_note(t, "times", 3);
    key_uint(t, "queue", rows->queue);
    key_uint(t, "device", rows->device);
    put_text(t, "rows");
    put_tagged(t, 0xc5, rows->count * sizeof(Row), 2);
    put_raw(t, rows->rows, rows->count * sizeof(Row));
    rows->count = 0;
}

static void add_row(Thread *t, Rows *rows, const Timed *c)
{
    int64_t start = ASK(int64_t, clGetEventProfilingInfo, c->event, CL_PROFILING_COMMAND_START);
    int64_t end = ASK(int64_t, clGetEventProfilingInfo, c->event, CL_PROFILING_COMMAND_END);
    if (!start || end < start)
        return;
    /* It was queued after its call began, though maybe not before that returned, and it has ended
     * by now. Questions are dear, so most commands make do with their start. */
    int64_t queued = 0;
    if (rows->count < CLOCK_SAMPLES)
        queued = ASK(int64_t, clGetEventProfilingInfo, c->event, CL_PROFILING_COMMAND_QUEUED);
    int64_t least = c->called_ns - (queued && queued <= start ? queued : start);
    int64_t offset = clock_offset(c->device, least, now_ns(t->session) - end);
    if (rows->count == ROWS_IN_A_NOTE || rows->queue != c->queue)
        put_rows(t, rows);
    rows->queue = c->queue;
    rows->device = c->device;
    rows->rows[rows->count++] = (Row){c->tid, c->called_ns, start + offset - c->called_ns, end - start};
}

static void discard(Timed *c)
{
    real_clReleaseEvent(c->event);
    free(c);
}

static int32_t status_of(const Timed *c)
{
    return ASK(int32_t, clGetEventInfo, c->event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

/* Removes the list's complete commands, and gives the link at which it stopped. Threads that share
 * an ordered queue may be listed a little out of order, so one that is still to run is no end. */
static Timed **sift(Thread *t, Timed **link, const Timed *newest, bool in_order)
{
    /* After a wait, one question answers for all that a thread has put in an ordered queue. */
    int64_t finished_tid = in_order && *link != newest && status_of(newest) == CL_COMPLETE
                               ? newest->tid : 0;
    Rows rows;
    rows.count = rows.queue = 0;
    for (int patience = in_order ? 4 : 256; *link && patience;) {
        Timed *c = *link;
        int32_t status = c->tid == finished_tid ? CL_COMPLETE : status_of(c);
        if (status > CL_COMPLETE) {
            link = &c->next;
            patience--;
            continue;
        }
        if (status == CL_COMPLETE)
            add_row(t, &rows, c);
        *link = c->next;
        discard(c);
    }
    put_rows(t, &rows);
    return link;
}

static Timed *take_commands(TimedQueue *q)
{
    Timed *taken = q->first;
    q->first = NULL;
    q->last = &q->first;
    q->uncollected = 0;
    return taken;
}

static void collect(Thread *t, TimedQueue *q)
{
    lock_state();
    q->look_again = true;
    while (!q->being_collected && q->look_again && q->first) {
        q->look_again = false;
        q->being_collected = true;
        Timed **last = q->last, *left = take_commands(q);
        unlock_state();
        Timed **stopped = sift(t, &left, (Timed *)last, q->in_order);
        last = *stopped ? last : stopped;
        lock_state();
        if (left) { /* they go before those that came meanwhile */
            if (!(*last = q->first))
                q->last = last;
            q->first = left;
        }
        q->being_collected = false;
    }
    unlock_state();
}

void collect_times(Thread *t)
{
    for (TimedQueue *q = LOAD(used_queues); q; q = q->next_used)
        if (LOAD(q->first) || LOAD(q->being_collected))
            collect(t, q);
}

void put_times_aside(Thread *t)
{
    collect_times(t);
    end_aside(t);
    t->writing = true;
}

void time_command(Thread *t, const Frame *frame, void *queue, void *event, void *own)
{
    TimedQueue *q = timed_queue(queue);
    if (!q->profiles) {
        if (own)
            real_clReleaseEvent(own);
        return;
    }
    if (!own)
        real_clRetainEvent(event);
    Timed *c = allocate(sizeof *c);
    *c = (Timed){NULL, event, id_of(queue, KIND_QUEUE), id_of(q->device, KIND_DEVICE),
                 t->control.tid, frame->entered_ns};
    lock_state();
    *q->last = c;
    q->last = &c->next;
    if (!q->used) {
        q->used = true;
        q->next_used = used_queues;
        STORE(used_queues, q);
    }
    bool due = ++q->uncollected >= COLLECT_EVERY;
    unlock_state();
    if (due)
        collect(t, q);
}

bool is_being_timed(void *event)
{
    bool found = false;
    lock_state();
    for (TimedQueue *q = used_queues; q; q = q->next_used)
        for (Timed *c = q->first; c && !found; c = c->next)
            found = c->event == event;
    unlock_state();
    return found;
}

void hold_queue(void *queue)
{
    TimedQueue *q = known_queue(queue);
    if (q)
        NEXT(q->references);
}

static void on_complete(void *event, int32_t status, void *command)
{
    (void)event;
    Callback callback = begin_callback();
    Thread *t = begin_aside();
    if (t && status == CL_COMPLETE) {
        Rows rows = {0};
        add_row(t, &rows, command);
        put_rows(t, &rows);
    }
    discard(command);
    if (t)
        end_aside(t);
    end_callback(callback);
}

/* Our events keep a queue and its context alive, and the program may wait for their end without
 * another call. So the last commands of a queue get callbacks, which cost too much for all. */
void leave_queue(Thread *t, void *queue)
{
    TimedQueue *q = known_queue(queue);
    if (!q || __atomic_sub_fetch(&q->references, 1, __ATOMIC_RELAXED) > 0)
        return;
    if (t)
        collect(t, q);
    lock_state();
    Timed *left = take_commands(q);
    unlock_state();
    for (Timed *c; (c = left);) {
        left = c->next;
        if (!t || real_clSetEventCallback(c->event, CL_COMPLETE, on_complete, c) != CL_SUCCESS)
            discard(c);
    }
}
