/* Ends the segments of `--last`, and begins the next.
 *
 * The processes of a session share one count of segments. Whoever ends a segment raises it, and
 * each process starts afresh at its next call.
 */
#include "agent.h"
#include "pausing.h"

enum {
    FREE_SNAPSHOT_BYTES = 2 << 20,
    BYTES_FOR_A_READ = 16 << 10, /* asking the driver at all takes as long as reading so many */
    SNAPSHOT_SHARE = 40,         /* of the time and the bytes, snapshots take one part in so many */
    COUNTED_AT_ONCE = 2 << 10,
    OVERDUE_NS = 1000000000,
};

uint64_t this_segment;
Meter *meters;

static uint32_t number; /* of this process's segment, in the session */
static int holds;

void hold_segment(void) { NEXT(holds); }
void release_segment(void) { __atomic_sub_fetch(&holds, LOAD(holds) > 0, __ATOMIC_RELAXED); }

uint32_t segment_number(void) { return LOAD(number); }

void join_segments(Session *s)
{
    NEXT(this_segment);
    number = LOAD(s->segment);
}

/* A mark is for the recorder alone. */
static void put_mark(Thread *t, uint32_t process, uint32_t segment)
{
    t->process = process;
    publish(t, (Head){.time = now_ns(t->session), .value = process, .lag = segment,
                      .flags = ANNOTATION | SEGMENT_MARK});
}

void follow_segment(Thread *t)
{
    if (t->segment == LOAD(this_segment) || t->session != session)
        return;
    lock_state();
    t->segment = this_segment;
    uint32_t process = this_process, segment = number;
    unlock_state();
    put_mark(t, process, segment);
}

void count_bytes(Thread *t)
{
    uint64_t written = t->payload_lap + (t->at - payload_of(t)) + t->control.bulk_written
                       + t->control.heads_written * HEAD_BYTES;
    if (written - t->counted_bytes < COUNTED_AT_ONCE)
        return;
    __atomic_add_fetch(&t->session->segment_bytes, written - t->counted_bytes, __ATOMIC_RELAXED);
    t->counted_bytes = written;
}

void count_snapshot_bytes(Thread *t, size_t size)
{
    __atomic_add_fetch(&t->session->snapshot_bytes, size + BYTES_FOR_A_READ, __ATOMIC_RELAXED);
}

void count_wait_in_vain(int64_t ns)
{
    if (session->rolls)
        __atomic_add_fetch(&session->snapshot_bytes, ns, __ATOMIC_RELAXED);
}

static uint64_t age_ns(const Session *s)
{
    int64_t start = s->segment_start_ns, now = now_ns(s);
    return now > start ? now - start : 0;
}

/* In quarters of what was asked for. A limit of zero is none. */
static bool has_reached(uint64_t value, uint64_t limit, unsigned quarters)
{
    return limit && 4 * value >= quarters * limit;
}

static bool is_at_limit(const Session *s, unsigned quarters)
{
    uint64_t bytes = s->segment_bytes;
    uint64_t saved = s->compressed_segment == s->segment ? LESSER(s->compressed_away, bytes) : 0;
    return has_reached(s->launches - s->segment_first_launch, s->launch_limit, quarters)
           || has_reached(bytes - saved, s->byte_limit, quarters)
           || (s->time_limit_ns && has_reached(age_ns(s), s->time_limit_ns, quarters));
}

/* The memory is read twice: to check this segment, and to begin the next. */
static void estimate_first_snapshot(Thread *t)
{
    uint64_t bytes = 0;
    t->writing = true;
    for (const Meter *meter = meters; meter && !t->session->calls_only; meter = meter->next)
        bytes += 2 * meter->bytes_in_use();
    t->writing = false;
    if (bytes > t->session->snapshot_bytes)
        t->session->snapshot_bytes = bytes;
}

/* Large snapshots make segments longer than was asked for, so that they stay a small cost. Their
 * size is taken once, or synthetic calls that never cease would put the end off for ever. */
static bool is_due(Session *s, unsigned quarters)
{
    if (!is_at_limit(s, quarters))
        return false;
    uint64_t bytes = s->segment_bytes;
    uint64_t cost = s->snapshot_cost = s->snapshot_cost ?: s->snapshot_bytes + 1;
    if (s->byte_limit)
        return has_reached(bytes, cost + cost / 2, quarters);
    /* A snapshot takes about a nanosecond for each byte. */
    uint64_t least = SNAPSHOT_SHARE * (cost - LESSER(cost, FREE_SNAPSHOT_BYTES));
    return !least || has_reached(bytes, least, quarters) || has_reached(age_ns(s), least, quarters);
}

/* A segment should end with a launch and a read-back. But the program may have stopped launching,
 * or launch only from callbacks. */
static bool is_overdue(Session *s)
{
    if (!s->launch_limit)
        return is_due(s, 5);
    /* A program that polls a hung device makes calls for ever. */
    uint64_t before = s->bytes_at_launch, bytes = s->segment_bytes;
    if (bytes > before + s->idle_byte_limit + SNAPSHOT_SHARE * s->snapshot_bytes)
        return true;
    return is_due(s, 12) && age_ns(s) > OVERDUE_NS;
}

static bool claim_ending(Session *s, uint32_t segment)
{
    if (LOAD(holds) || !__sync_bool_compare_and_swap(&s->ending_segment, segment - 1, segment))
        return false;
    s->snapshot_bytes = 0;
    return true;
}

static void raise_segment(Session *s)
{
    s->segment_first_launch = s->launches;
    s->segment_start_ns = now_ns(s);
    s->segment_bytes = s->bytes_at_launch = s->snapshot_cost = 0;
    __atomic_add_fetch(&s->segment, 1, __ATOMIC_RELEASE);
}

bool begin_ending_segment(Thread *t)
{
    Session *s = t->session;
    count_bytes(t);
    s->bytes_at_launch = s->segment_bytes;
    uint32_t segment = LOAD(s->segment);
    /* In a callback, waiting for the device may keep the driver from making progress. */
    if (is_synthetic(t) || t->nesting.in_runtime || t->segment != this_segment || segment != number
        || callback_depth || LOAD(holds))
        return false;
    if (segment == 1 && !s->snapshot_cost && is_at_limit(s, 4))
        estimate_first_snapshot(t);
    if ((s->wanted_segment != segment && !is_due(s, 4)) || !pause_threads(t, READING))
        return false;
    t->ends_segment = claim_ending(s, segment);
    if (!t->ends_segment)
        resume_threads();
    return t->ends_segment;
}

void end_segment(Thread *t)
{
    t->ends_segment = false;
    count_bytes(t);
    raise_segment(t->session);
    resume_threads();
}

static void begin_segment(Thread *t)
{
    Session *s = t->session;
    if (LOAD(holds) || !pause_threads(t, RENUMBERING))
        return;
    uint32_t follows = this_process;
    bool begins = !LOAD(holds) && number != LOAD(s->segment);
    if (begins) {
        follow_segment(t);
        lock_state();
        unnumber_objects();
        parent_process = 0;
        this_process = NEXT(s->processes);
        join_segments(s);
        unlock_state();
        follow_segment(t);
        begin_fact(t, "segment", 2);
        key_uint(t, "process", this_process);
        key_uint(t, "follows", follows);
        end_annotation(t);
        announce_all();
    }
    resume_threads();
}

Thread *begin_outer_call(unsigned function)
{
    Session *s = session;
    Thread *t = this_thread;
    if (!s->active || is_left_out(s, function) || (t && (t->is_busy || t->writing))
        || ((!t || t->session != s) && !(t = claim_ring())))
        return NULL;
    become_busy(t);
    if (t->nesting.in_runtime)
        return t;
    uint32_t segment = LOAD(s->segment);
    if ((s->byte_limit || !(++t->outer_calls % 16)) && is_overdue(s) && claim_ending(s, segment))
        raise_segment(s);
    if (LOAD(number) != LOAD(s->segment))
        begin_segment(t);
    follow_segment(t);
    return t;
}

void end_outer_call(Thread *t)
{
    count_bytes(t);
    STORE(t->is_busy, false);
}

Waiting begin_waiting(Thread *t)
{
    STORE(t->is_busy, false);
    return (Waiting){t->segment, t->process};
}

/* A callback may have moved this thread on to a later segment, but a return belongs with its entry.
 * A mark with no segment takes the ring back there. */
void end_waiting(Thread *t, Waiting waiting)
{
    become_busy(t);
    if (t->segment != waiting.segment) {
        t->segment = waiting.segment;
        put_mark(t, waiting.process, 0);
    }
}
