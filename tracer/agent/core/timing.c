#include "agent.h"
#include "timing.h"

/* Asking about a queue that is still busy slows NVIDIA's launches, so that is done seldom. */
enum { COLLECT_EVERY = 4096, ROWS_IN_A_NOTE = 128, CLOCK_SAMPLES = 16 /* of those */ };

typedef struct Timed {
    struct Timed *next; /* first, so that the last link is the newest command */
    const EventApi *api;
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

static TimedCommands *listed_queues;

/* The parent's commands do not complete in a child. */
static void forget_all(void)
{
    for (TimedCommands *q = listed_queues; q; q = q->next_listed) {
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

/* What to add to a device's time to get the trace's. Each command gives bounds for it, and it moves
 * only as far as they demand. So it converges, and follows a clock that drifts. */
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
    /* Asking the driver is slow, so only a few commands are asked when they were queued. */
    DeviceTimes times = c->api->times(c->event, rows->count < CLOCK_SAMPLES);
    int64_t start = times.start, end = times.end;
    if (!start || end < start)
        return;
    /* It was queued after its call began, and it has ended by now. */
    int64_t least = c->called_ns - (times.queued && times.queued <= start ? times.queued : start);
    int64_t offset = clock_offset(c->device, least, now_ns(t->session) - end);
    if (rows->count == ROWS_IN_A_NOTE || rows->queue != c->queue)
        put_rows(t, rows);
    rows->queue = c->queue;
    rows->device = c->device;
    rows->rows[rows->count++] = (Row){c->tid, c->called_ns, start + offset - c->called_ns, end - start};
}

static void discard(Timed *c)
{
    c->api->release(c->event);
    free(c);
}

static int32_t status_of(const Timed *c) { return c->api->status(c->event); }

/* Removes the list's complete commands, and gives the link at which it stopped. Threads that share
 * an ordered queue may be listed a little out of order, so it looks past a few that have not ended. */
static Timed **take_complete(Thread *t, Timed **link, const Timed *newest, bool in_order)
{
    /* In an ordered queue, if a thread's newest command is complete then so are its others. */
    int64_t finished_tid = in_order && *link != newest && status_of(newest) == EVENT_COMPLETE
                               ? newest->tid : 0;
    Rows rows;
    rows.count = rows.queue = 0;
    for (int looks_left = in_order ? 4 : 256; *link && looks_left;) {
        Timed *c = *link;
        int32_t status = c->tid == finished_tid ? EVENT_COMPLETE : status_of(c);
        if (status > EVENT_COMPLETE) {
            link = &c->next;
            looks_left--;
            continue;
        }
        if (status == EVENT_COMPLETE)
            add_row(t, &rows, c);
        *link = c->next;
        discard(c);
    }
    put_rows(t, &rows);
    return link;
}

static Timed *take_commands(TimedCommands *q)
{
    Timed *taken = q->first;
    q->first = NULL;
    q->last = &q->first;
    q->uncollected = 0;
    return taken;
}

static void collect(Thread *t, TimedCommands *q)
{
    lock_state();
    q->look_again = true;
    while (!q->being_collected && q->look_again && q->first) {
        q->look_again = false;
        q->being_collected = true;
        Timed **last = q->last, *left = take_commands(q);
        unlock_state();
        Timed **stopped = take_complete(t, &left, (Timed *)last, q->in_order);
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
    for (TimedCommands *q = LOAD(listed_queues); q; q = q->next_listed)
        if (LOAD(q->first) || LOAD(q->being_collected))
            collect(t, q);
}

void annotate_times(Thread *t)
{
    collect_times(t);
    end_annotation(t);
    t->writing = true;
}

void add_timed(Thread *t, TimedCommands *q, const Frame *call, void *event, uint64_t queue, uint64_t device)
{
    Timed *c = allocate(sizeof *c);
    *c = (Timed){NULL, q->api, event, queue, device, t->control.tid, call->entered_ns};
    lock_state();
    if (!q->is_listed) {
        q->is_listed = true;
        q->last = &q->first;
        q->next_listed = listed_queues;
        STORE(listed_queues, q);
    }
    *q->last = c;
    q->last = &c->next;
    bool due = ++q->uncollected >= COLLECT_EVERY;
    unlock_state();
    if (due)
        collect(t, q);
}

bool is_being_timed(void *event)
{
    bool found = false;
    lock_state();
    for (TimedCommands *q = listed_queues; q; q = q->next_listed)
        for (Timed *c = q->first; c && !found; c = c->next)
            found = c->event == event;
    unlock_state();
    return found;
}

static void on_complete(void *event, int32_t status, void *command)
{
    (void)event;
    Callback callback = begin_callback();
    Thread *t = begin_annotation();
    if (t && status == EVENT_COMPLETE) {
        Rows rows = {0};
        add_row(t, &rows, command);
        put_rows(t, &rows);
    }
    discard(command);
    if (t)
        end_annotation(t);
    end_callback(callback);
}

/* Our events keep a queue and its context alive, and the program may wait for their destruction
 * without another call. So a released queue's commands get callbacks, which are too slow for all. */
void finish_timing(Thread *t, TimedCommands *q)
{
    if (t)
        collect(t, q);
    lock_state();
    Timed *left = take_commands(q);
    unlock_state();
    for (Timed *c; (c = left);) {
        left = c->next;
        if (!t || !c->api->on_end(c->event, on_complete, c))
            discard(c);
    }
}
