/* The life of a call's two records: enter, entered, (the real function), returned, leave. */
#pragma once

enum { PREFETCH_DISTANCE = 512 };

typedef struct {
    Nesting outer;
    uint16_t function;
    int64_t entered_ns, returned_ns;
} Frame;

/* ring.c */
void refill(Thread *t);
void make_room_for_head(Thread *t);
void put_raw(Thread *t, const void *data, size_t size);
void begin_blob(Thread *t, size_t size);
void put_bulk(Thread *t, const void *data, size_t size);

static inline uint8_t *payload_of(Thread *t) { return (uint8_t *)t + PAYLOAD_AT; }

/* After this, PAYLOAD_SLACK bytes may be written without asking again. */
static inline void make_room(Thread *t)
{
    if (unlikely(t->at >= t->stop))
        refill(t);
}

static inline void publish(Thread *t, Head head)
{
    make_room(t);
    uint64_t index = t->control.heads_written;
    if (unlikely(index >= t->heads_stop))
        make_room_for_head(t);
    head.payload_end = t->payload_lap + (t->at - payload_of(t));
    head.flags |= t->flags;
    head.depth = t->nesting.depth;
    Head *place = (Head *)((uint8_t *)t + HEADS_AT) + index % HEAD_COUNT;
    *place = head;
    /* The recorder's cores have read these lines, and the next store that misses would stall. */
    prefetch_for_writing((uint8_t *)place + PREFETCH_DISTANCE);
    prefetch_for_writing(t->at + PREFETCH_DISTANCE);
    STORE(t->control.heads_written, index + 1);
    t->flags = t->standing_flags;
    t->writing = false;
}

static inline bool is_left_out(const Session *s, uint32_t function)
{
    return unlikely(function - s->first_left_out < s->functions_left_out);
}

/* The thread that is to record a call of the program's, if any. */
static inline Thread *recording_thread(uint16_t function, void *real, bool chosen)
{
    check_for_invitation();
    Session *s = session;
    if ((!s->active && !chosen) || is_left_out(s, function))
        return NULL;
    Thread *t = this_thread;
    if (unlikely(!t || t->session != s) && !(t = claim_ring()))
        return NULL;
    if (unlikely(t->writing))
        return NULL;
    /* One hooked library handing the same call on to another is still one call. */
    if (unlikely(t->nesting.in_runtime) && t->nesting.function == function
        && t->nesting.real != real)
        return NULL;
    return t;
}

/* Opens the entry record, or returns NULL if the call is to pass through unrecorded. */
HELPER Thread *enter(Frame *frame, uint16_t function, void *real, bool chosen)
{
    Thread *t = unlikely(real == return_synthetic_result) ? this_thread : recording_thread(function, real, chosen);
    if (!t)
        return NULL;
    t->writing = true;
    frame->outer = t->nesting;
    frame->function = function;
    return t;
}

/* Whether the call may need a snapshot before it. */
static inline bool is_mid_run(const Thread *t)
{
    return unlikely(t->session->mid_run) && !t->nesting.in_runtime;
}

/* Not the agent's own, nor a runtime's. `t` is NULL if the call is not being recorded. */
static inline bool is_programs_call(const Thread *t)
{
    if (t)
        return !is_synthetic(t);
    return !this_thread || !(this_thread->writing || this_thread->nesting.in_runtime);
}

HELPER void entered(Thread *t, Frame *frame, void *real, uint32_t label, uint32_t stack, bool layer)
{
    bool inner = frame->outer.in_runtime;
    frame->entered_ns = now_ns(t->session);
    publish(t, (Head){.time = frame->entered_ns, .lag = stack, .value = label,
                      .function = frame->function, .flags = ENTRY | (inner ? INNER : 0)});
    t->nesting = (Nesting){real, frame->function, frame->outer.depth + 1, inner || !layer};
}

static inline void returned(Thread *t, Frame *frame, bool is_ordered)
{
    frame->returned_ns = read_clock(t->session, is_ordered);
    if (!is_ordered && frame->returned_ns < frame->entered_ns)
        frame->returned_ns = frame->entered_ns;
    t->nesting = frame->outer;
    t->writing = true;
}

HELPER void leave(Thread *t, const Frame *frame, int32_t status)
{
    Head head = {.time = frame->returned_ns, .value = status, .function = frame->function,
                 .flags = RETURN | (frame->outer.in_runtime ? INNER : 0)};
    if (unlikely(status) && stops_on(t, STOP_ON_ERROR))
        saw_failure(t, frame->function, status);
    /* Notes may hold results of other threads' later calls, so the record is ordered by the time
     * after them. The lag keeps their cost out of the call's duration. */
    if (unlikely(t->flags & HAS_NOTES)) {
        head.time = now_ns(t->session);
        head.lag = LESSER((head.time - frame->returned_ns) >> LAG_SHIFT, UINT32_MAX);
    }
    publish(t, head);
}

/* Program code that a runtime calls back. Its calls are the program's own. */
typedef struct {
    Thread *thread, *interrupted;
    bool was_in_runtime;
} Callback;

/* hooks.c */
Callback begin_callback(void);
void end_callback(Callback callback);
/* A record of notes that belongs to no call. The thread is NULL if nothing is being recorded. */
Thread *begin_annotation(void);
/* The same, but also between the windows of a recording. */
Thread *open_annotation(void);
void end_annotation(Thread *t);
