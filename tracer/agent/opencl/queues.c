/* Waits for the program's queues. A memory object is read whole, and commands on other queues may
 * be working on other parts of it. */
#include "rules.h"

static const int64_t MILLISECOND = 1000000, LONGEST_WAIT = 10000 * 1000000L;

enum { FEW_QUEUES = 16 };

static Tracked *queues; /* guarded by `begin_snapshot` */
uint64_t queue_generation;

void list_queue(Tracked *queue)
{
    if (ASK(uint64_t, clGetCommandQueueInfo, queue->handle, CL_QUEUE_PROPERTIES) & CL_QUEUE_ON_DEVICE)
        return;
    begin_snapshot();
    if ((queue->next_queue = queues))
        queues->queue_link = &queue->next_queue;
    queue->queue_link = &queues;
    queues = queue;
    end_snapshot();
}

void unlist_queue(Tracked *queue)
{
    begin_snapshot();
    if (queue->queue_link && (*queue->queue_link = queue->next_queue))
        queue->next_queue->queue_link = queue->queue_link;
    end_snapshot();
    if (queue->marker)
        real_clReleaseEvent(queue->marker);
}

/* The parent's queues do not run in a child. */
static void forget_queues(void)
{
    for (; queues; queues = queues->next_queue) {
        queues->queue_link = NULL;
        queues->marker = NULL;
    }
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, forget_queues); }

static int32_t status_of(void *event)
{
    return ASK(int32_t, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

/* The command may be behind a user event that this very thread sets later, so the wait is bounded. */
int32_t await_event(void *queue, void *event)
{
    static int64_t brief_until;
    int64_t start = monotonic_ns();
    bool may_be_stuck = may_be_held_back() || start < LOAD(brief_until);
    real_clFlush(queue);
    for (;;) {
        int32_t status = status_of(event);
        int64_t waited = monotonic_ns() - start;
        if (waited > LONGEST_WAIT)
            STORE(brief_until, start + 6 * LONGEST_WAIT);
        if (status <= CL_COMPLETE)
            return status;
        if (waited > (may_be_stuck ? 100 * MILLISECOND : LONGEST_WAIT)) {
            count_wait_in_vain(waited);
            return status;
        }
        nap(LESSER(10000 + waited / 8, MILLISECOND));
    }
}

/* If it times out, the marker is left in `unfinished`. */
static bool drain(Thread *t, void *queue, bool in_trace, void **unfinished)
{
    void *marker;
    if (real_clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker) != CL_SUCCESS)
        return false;
    int32_t status = await_event(queue, marker);
    if (status > CL_COMPLETE && unfinished)
        *unfinished = marker;
    else
        real_clReleaseEvent(marker);
    if (status == CL_COMPLETE && in_trace && is_made(queue, KIND_QUEUE)) {
        synthetic_clFinish(t, 0, queue);
        if (is_timing(t))
            annotate_times(t);
    }
    return status == CL_COMPLETE;
}

bool drain_queue(Thread *t, void *queue, bool in_trace) { return drain(t, queue, in_trace, NULL); }

void drain_queues(Thread *t, void *except, bool in_trace)
{
    begin_snapshot();
    /* A wait can make the driver call the program back, which may release queues. */
    size_t count = 0;
    for (Tracked *queue = queues; queue; queue = queue->next_queue)
        count++;
    if (count > FEW_QUEUES && !queue_generation)
        NEXT(queue_generation);
    const uint64_t generation = LOAD(queue_generation);
    void **handles = allocate(count * sizeof *handles);
    count = 0;
    for (Tracked *queue = queues; queue; queue = queue->next_queue) {
        if (queue->handle == except || (queue->marker && status_of(queue->marker) > CL_COMPLETE))
            continue; /* one timeout is enough */
        if (generation && LOAD(queue->drained_in) == generation && queue->is_drained_in_trace >= in_trace)
            continue;
        if (queue->marker)
            real_clReleaseEvent(queue->marker);
        queue->marker = NULL;
        STORE(queue->drained_in, generation); /* before the marker, so that a later command undoes it */
        queue->is_drained_in_trace = in_trace;
        real_clRetainCommandQueue(handles[count++] = queue->handle);
    }
    end_snapshot();
    for (size_t i = 0; i < count; i++) {
        void *unfinished = NULL;
        if (!drain(t, handles[i], in_trace, &unfinished))
            forget_drain(handles[i]);
        begin_snapshot();
        for (Tracked *queue = queues; unfinished && queue; queue = queue->next_queue) {
            if (queue->handle == handles[i] && !queue->marker) {
                queue->marker = unfinished;
                unfinished = NULL;
            }
        }
        end_snapshot();
        if (unfinished)
            real_clReleaseEvent(unfinished);
        real_clReleaseCommandQueue(handles[i]);
    }
    free(handles);
}
