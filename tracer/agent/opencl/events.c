/* OpenCL's events, for the core's pending commands and timing. */
#include "rules.h"

static int32_t status_of(void *event)
{
    return ASK(int32_t, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

static void *queue_of_event(void *event) { return ASK(void *, clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE); }
static void release_event(void *event) { real_clReleaseEvent(event); }

static bool on_end(void *event, EventCallback *callback, void *data)
{
    return real_clSetEventCallback(event, CL_COMPLETE, callback, data) == CL_SUCCESS;
}

static void settling_callback(void *event, int32_t status, void *unused)
{
    (void)unused;
    end_callback(begin_notification(status == CL_COMPLETE ? event : NULL, 0));
}

static DeviceTimes times_of(void *event, bool with_queued)
{
    return (DeviceTimes){
        .queued = with_queued ? ASK(int64_t, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED) : 0,
        .start = ASK(int64_t, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START),
        .end = ASK(int64_t, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END),
    };
}

const EventApi opencl_events = {status_of, release_event, on_end, settling_callback, times_of};

void follow(Thread *t, const Command *command, Purpose purpose, Region region, uint64_t object)
{
    if (t->session->calls_only || !command->event)
        return;
    uint64_t properties = ASK(uint64_t, clGetCommandQueueInfo, command->queue, CL_QUEUE_PROPERTIES);
    void *ordered_queue = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE ? NULL : command->queue;
    real_clRetainEvent(*command->event);
    add_pending(t, (PendingCommand){&opencl_events, *command->event, ordered_queue, purpose, region, object});
}

void settle_ahead_of(Thread *t, void *const *events, size_t count)
{
    for (size_t i = 0; i < count && LOAD(pending_count); i++) {
        Object *object = find_object(events[i]);
        if (object && object->follows)
            settle_ahead(t, queue_of_event(events[i]), object->follows);
    }
}

static bool await_read(void *event) { return await_event(queue_of_event(event), event) <= CL_COMPLETE; }

void finish_snapshot_reads(Thread *t) { await_snapshot_reads(t, &opencl_events, await_read); }

void saw_event_info(Thread *t, void *event, unsigned name, void *answer)
{
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && *(int32_t *)answer <= CL_COMPLETE) {
        settle(t, NULL);
        if (*(int32_t *)answer == CL_COMPLETE)
            settle_ahead_of(t, &event, 1);
    }
    if (name == CL_EVENT_REFERENCE_COUNT) /* the program must not see our own references */
        *(uint32_t *)answer -= pending_references(event);
}

static int unset_gates;

static void count_off(void *marker)
{
    (void)marker;
    __atomic_sub_fetch(&unset_gates, 1, __ATOMIC_RELAXED);
}

void close_gate(void *event)
{
    Object *object = track_object(event, KIND_EVENT);
    if (!__atomic_exchange_n(&object->free_state, count_off, __ATOMIC_RELAXED))
        NEXT(unset_gates);
}

void open_gate(void *event)
{
    Object *object = find_object(event);
    if (object && __sync_bool_compare_and_swap(&object->free_state, count_off, NULL))
        count_off(NULL);
}

bool may_be_held_back(void) { return LOAD(unset_gates) > 0; }
