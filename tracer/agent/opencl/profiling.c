/* Makes queues profile for `--timing`, and answers the program as if they did not. */
#include "rules.h"

enum { BUCKETS = 256 };

static TimedQueue *buckets[BUCKETS];
static bool any_hidden;

static TimedQueue *at_address(void *queue)
{
    TimedQueue *q = LOAD(buckets[first_slot(queue) % BUCKETS]);
    while (q && q->address != queue)
        q = q->same_bucket;
    return q;
}

TimedQueue *known_queue(void *queue)
{
    TimedQueue *q = at_address(queue);
    return q && LOAD(q->known) ? q : NULL;
}

static void remember_queue(void *queue, bool hidden, const uint64_t *asked)
{
    uint64_t flags = ASK(uint64_t, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
    void *device = ASK(void *, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
    lock_state();
    TimedQueue *q = at_address(queue);
    if (!q) {
        TimedQueue **bucket = &buckets[first_slot(queue) % BUCKETS];
        q = allocate(sizeof *q);
        *q = (TimedQueue){.same_bucket = *bucket, .address = queue, .commands.api = &opencl_events};
        STORE(*bucket, q);
    }
    q->device = device;
    q->references = 1;
    q->commands.in_order = !(flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    q->profiles = flags & CL_QUEUE_PROFILING_ENABLE;
    q->hidden = hidden;
    q->asked_bytes = 0;
    if (hidden && asked) {
        size_t words = 0;
        while (asked[words])
            words += 2;
        q->asked_bytes = (words + 1) * sizeof *asked;
        memcpy(q->asked, asked, q->asked_bytes);
    }
    any_hidden |= hidden;
    STORE(q->known, true);
    unlock_state();
}

void made_queue(void *queue, bool hidden, const uint64_t *asked)
{
    TimedQueue *earlier = at_address(queue);
    if (queue && hidden)
        remember_queue(queue, true, asked);
    else if (earlier)
        STORE(earlier->known, false);
}

TimedQueue *timed_queue(void *queue)
{
    if (unlikely(!known_queue(queue)))
        remember_queue(queue, false, NULL);
    return at_address(queue);
}

static bool wants_profiling(Thread *t) { return session->timing && is_programs_call(t); }

bool add_profiling(Thread *t, uint64_t *flags)
{
    if (!wants_profiling(t) || *flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE))
        return false;
    *flags |= CL_QUEUE_PROFILING_ENABLE;
    return true;
}

/* Gives `asked` itself if that needs no change, or is the driver's to refuse. */
const uint64_t *with_profiling(Thread *t, const uint64_t *asked, uint64_t *widened)
{
    if (!wants_profiling(t))
        return asked;
    size_t words = 0;
    uint64_t *flags = NULL;
    for (; asked; words += 2) {
        if ((t && !readable(t, asked + words, sizeof *asked)) || words + 3 > MOST_QUEUE_WORDS)
            return asked;
        if (!asked[words])
            break;
        if (t && !readable(t, asked + words + 1, sizeof *asked))
            return asked;
        memcpy(widened + words, asked + words, 2 * sizeof *asked);
        if (asked[words] == CL_QUEUE_PROPERTIES)
            flags = widened + words + 1;
    }
    if (!flags) {
        widened[words++] = CL_QUEUE_PROPERTIES;
        *(flags = widened + words++) = 0;
    }
    widened[words] = 0;
    return add_profiling(t, flags) ? widened : asked;
}

bool hides_profiling(void *queue)
{
    TimedQueue *q = LOAD(any_hidden) ? known_queue(queue) : NULL;
    return q && q->hidden;
}

bool hides_times(void *event)
{
    return LOAD(any_hidden) && event
           && hides_profiling(ASK(void *, clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE));
}

int32_t answer_without_profiling(void *queue, unsigned name, size_t room, void *answer,
                                 uint64_t *size)
{
    if (name == CL_QUEUE_PROPERTIES && answer)
        *(uint64_t *)answer &= ~CL_QUEUE_PROFILING_ENABLE;
    if (name != CL_QUEUE_PROPERTIES_ARRAY)
        return CL_SUCCESS;
    const TimedQueue *q = at_address(queue);
    if (answer && room < q->asked_bytes)
        return CL_INVALID_VALUE;
    if (answer)
        memcpy(answer, q->asked, q->asked_bytes);
    if (size)
        *size = q->asked_bytes;
    return CL_SUCCESS;
}

void switch_profiling(void *queue, uint64_t flags, bool enable, uint64_t *old_flags)
{
    TimedQueue *q = timed_queue(queue);
    if (q->hidden && old_flags)
        *old_flags &= ~CL_QUEUE_PROFILING_ENABLE;
    if (flags & CL_QUEUE_PROFILING_ENABLE) {
        q->profiles |= enable;
        q->hidden = !enable;
        any_hidden |= q->hidden;
    }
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
    add_timed(t, &q->commands, frame, event, id_of(queue, KIND_QUEUE), id_of(q->device, KIND_DEVICE));
}

void hold_queue(void *queue)
{
    TimedQueue *q = known_queue(queue);
    if (q)
        NEXT(q->references);
}

void leave_queue(Thread *t, void *queue)
{
    TimedQueue *q = known_queue(queue);
    if (q && __atomic_sub_fetch(&q->references, 1, __ATOMIC_RELAXED) <= 0)
        finish_timing(t, &q->commands);
}
