/* `--timing`: records an event of our own before each command, and another after it. */
#include "rules.h"

/* CUDA gives the time between two events as a float, so the reference event must stay recent. */
enum { REFERENCE_MILLISECONDS = 1000 };
static const int64_t FIRST_REFERENCE_NS = (int64_t)1 << 50;

typedef struct CudaQueue {
    TimedCommands commands;
    struct CudaQueue *next;
    void *stream;
} CudaQueue;

struct CudaTimer {
    struct CudaTimer *next_idle;
    CudaContext *context;
    void *stream, *start, *end;
};

/* For each context's `timing`. Unlike the state lock, it may be held across driver calls. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int32_t status_of(void *event)
{
    const CudaTimer *timer = event;
    if (LOAD(timer->context->has_ended))
        return -1;
    CUDA_RELAX_CAPTURE;
    uint32_t status = real_cuEventQuery(timer->end);
    return status == CUDA_ERROR_NOT_READY ? 1 : -(int32_t)status;
}

static void release(void *event)
{
    CudaTimer *timer = event;
    pthread_mutex_lock(&lock);
    timer->next_idle = timer->context->timing.idle;
    timer->context->timing.idle = timer;
    pthread_mutex_unlock(&lock);
}

static bool elapsed(void *start, void *end, float *milliseconds)
{
    return !(real_cuEventElapsedTime_v2 ?: real_cuEventElapsedTime)(milliseconds, start, end);
}

static DeviceTimes times_of(void *event, bool with_queued)
{
    (void)with_queued;
    CudaTimer *timer = event;
    CudaTiming *timing = &timer->context->timing;
    float since = 0, duration;
    DeviceTimes times = {0};
    CUDA_RELAX_CAPTURE;
    pthread_mutex_lock(&lock);
    if (elapsed(timer->start, timer->end, &duration)
        && (!timing->reference || elapsed(timing->reference, timer->start, &since))) {
        times.start = (timing->reference ? timing->reference_ns : FIRST_REFERENCE_NS) + (int64_t)(since * 1e6);
        times.end = times.start + (int64_t)(duration * 1e6);
        if (!timing->reference || since > REFERENCE_MILLISECONDS) {
            void *old = timing->reference;
            timing->reference = timer->start;
            timing->reference_ns = times.start;
            timer->start = old;
        }
    }
    pthread_mutex_unlock(&lock);
    return times;
}

static const EventApi TIMERS = {.status = status_of, .release = release, .times = times_of};

CudaTimer *cuda_start_timer(const CudaCommand *command)
{
    CudaContext *context = command->t && is_timing(command->t) ? cuda_current_context() : NULL;
    if (!context)
        return NULL;
    pthread_mutex_lock(&lock);
    CudaTimer *timer = context->timing.idle ?: allocate(sizeof *timer);
    context->timing.idle = timer->next_idle;
    pthread_mutex_unlock(&lock);
    timer->context = context;
    timer->stream = command->stream;
    if ((timer->start || !real_cuEventCreate(&timer->start, 0))
        && (timer->end || !real_cuEventCreate(&timer->end, 0))
        && !real_cuEventRecord(timer->start, timer->stream))
        return timer;
    release(timer);
    return NULL;
}

static TimedCommands *commands_of(CudaTiming *timing, void *stream)
{
    pthread_mutex_lock(&lock);
    CudaQueue *queue = timing->queues;
    while (queue && queue->stream != stream)
        queue = queue->next;
    if (!queue) {
        queue = allocate(sizeof *queue);
        *queue = (CudaQueue){{.api = &TIMERS, .in_order = true}, timing->queues, stream};
        timing->queues = queue;
    }
    pthread_mutex_unlock(&lock);
    return &queue->commands;
}

void cuda_stop_timer(Thread *t, const Frame *call, CudaTimer *timer, bool failed)
{
    if (!timer)
        return;
    if (failed || real_cuEventRecord(timer->end, timer->stream)) {
        release(timer);
        return;
    }
    void *stream = timer->stream;
    uint64_t queue = stream > cuda_per_thread(NULL) ? id_of(stream, KIND_STREAM) : 0;
    add_timed(t, commands_of(&timer->context->timing, stream), call, timer, queue,
              id_of(timer->context->handle, KIND_CONTEXT));
}
