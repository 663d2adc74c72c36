/* Streams, events, and graphs that are captured from one stream. */
#include "driver.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

typedef struct CUgraph_st {
    Command *first, *last;
} List;

struct CUstream_st {
    struct CUstream_st *next;
    List queue, *capture;
    CUresult capture_error;
    bool is_destroyed; /* so its thread can serve a new stream */
};

struct CUevent_st {
    unsigned long recorded, reached;
    struct timespec time;
};

CUresult sticky_error;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static CUstream streams, default_stream;

static void append(List *list, Command command)
{
    Command *copy = memcpy(malloc(sizeof command), &command, sizeof command);
    copy->next = NULL;
    copy->previous = list->first ? list->last : NULL;
    list->last = *(list->first ? &list->last->next : &list->first) = copy;
}

static void run(const Command *command)
{
    if (!getenv("TEST_DRIVER_FAST"))
        usleep(300); /* so that the program is usually ahead */
    if (sticky_error || command->disabled)
        return;
    if (command->type == CU_GRAPH_NODE_TYPE_KERNEL)
        sticky_error = run_kernel(command);
    else if (command->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        run_copy(&command->copy);
    else if (command->type == CU_GRAPH_NODE_TYPE_MEMSET)
        run_fill(&command->fill);
    else if (command->memory.dptr)
        run_allocation(&command->memory, command->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    else if (command->type == CU_GRAPH_NODE_TYPE_HOST)
        command->host.fn(command->host.userData);
}

static bool is_ready(const Command *command)
{
    return command
           && (command->type != CU_GRAPH_NODE_TYPE_WAIT_EVENT || command->event->reached >= command->turn);
}

static void *serve(void *argument)
{
    CUstream stream = argument;
    for (pthread_mutex_lock(&lock);; pthread_cond_broadcast(&changed)) {
        while (!is_ready(stream->queue.first))
            pthread_cond_wait(&changed, &lock);
        Command *command = stream->queue.first;
        pthread_mutex_unlock(&lock);
        run(command);
        pthread_mutex_lock(&lock);
        if (command->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
            command->event->reached++;
            clock_gettime(CLOCK_MONOTONIC, &command->event->time);
        }
        stream->queue.first = command->next;
        free(command);
    }
    return NULL;
}

/* With the lock held. */
static CUstream new_stream(void)
{
    for (CUstream old = streams; old; old = old->next) {
        if (old->is_destroyed && !old->queue.first && !old->capture) {
            old->is_destroyed = false;
            return old;
        }
    }
    pthread_t thread;
    CUstream stream = calloc(1, sizeof *stream);
    stream->next = streams;
    pthread_create(&thread, NULL, serve, stream);
    return streams = stream;
}

static CUstream locked(CUstream stream)
{
    pthread_mutex_lock(&lock);
    if (!default_stream)
        default_stream = new_stream();
    return stream > CU_STREAM_PER_THREAD ? stream : default_stream;
}

static CUresult unlocked(CUresult status)
{
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return sticky_error ?: status;
}

CUresult submit(CUstream stream, Command command)
{
    stream = locked(stream);
    append(stream->capture ?: &stream->queue, command);
    return unlocked(CUDA_SUCCESS);
}

/* NULL waits for every stream. */
CUresult drain(CUstream given)
{
    CUstream wanted = locked(given);
    for (CUstream stream = streams; stream; stream = stream->next)
        while ((!given || stream == wanted) && stream->queue.first)
            pthread_cond_wait(&changed, &lock);
    return unlocked(CUDA_SUCCESS);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    locked(NULL);
    *stream = new_stream();
    return unlocked(flags > 1 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

/* As on a GPU, a wait for the whole context ruins a capture. */
static CUresult refuse_during_capture(void)
{
    CUresult status = CUDA_SUCCESS;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->capture)
            status = stream->capture_error = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return status;
}

/* Its thread stays, and finishes its work. */
CUresult cuStreamDestroy(CUstream stream)
{
    if (stream <= CU_STREAM_PER_THREAD)
        return CUDA_ERROR_INVALID_HANDLE;
    locked(stream)->is_destroyed = true;
    unlocked(CUDA_SUCCESS);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return refuse_during_capture() ?: drain(NULL); }
CUresult cuStreamSynchronize(CUstream stream) { return drain(stream ?: CU_STREAM_LEGACY); }

CUresult cuStreamQuery(CUstream stream)
{
    if (getenv("TEST_DRIVER_ALWAYS_READY")) /* as if the host were slower than the GPU */
        return cuStreamSynchronize(stream);
    return unlocked(locked(stream)->queue.first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
    return submit(stream, (Command){.type = CU_GRAPH_NODE_TYPE_HOST, .host = {function, data}});
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    *event = calloc(1, sizeof **event);
    return flags > 7 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    return submit(stream, (Command){.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .event = event, .turn = ++event->recorded});
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    CUresult status = context ? refuse_during_capture() : CUDA_ERROR_INVALID_CONTEXT;
    for (CUstream stream = streams; stream && !status; stream = stream->next)
        status = cuEventRecord(event, stream);
    return status;
}

CUresult cuEventQuery(CUevent event)
{
    locked(NULL);
    return unlocked(event->reached < event->recorded ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS);
}

/* It is not freed, since a stream may still come to it. */
CUresult cuEventDestroy(CUevent event) { return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE; }

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = 1e3 * (end->time.tv_sec - start->time.tv_sec) + 1e-6 * (end->time.tv_nsec - start->time.tv_nsec);
    return end->reached == end->recorded ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    Command wait = {.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT, .event = event, .turn = event->recorded};
    return flags ? CUDA_ERROR_INVALID_VALUE : submit(stream, wait);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    locked(stream)->capture = calloc(1, sizeof(List));
    return unlocked(mode > CU_STREAM_CAPTURE_MODE_RELAXED ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = locked(stream)->capture != NULL;
    return unlocked(CUDA_SUCCESS);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = stream->capture;
    stream->capture = NULL;
    return stream->capture_error;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static __thread CUstreamCaptureMode current;
    CUstreamCaptureMode old = current;
    current = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

/* An executable graph is the graph itself, so a change to one shows in the other. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    *executable = (CUgraphExec)graph;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    for (Command *node = ((CUgraph)executable)->first; node; node = node->next)
        submit(stream, *node);
    return sticky_error;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    node->kernel = *parameters;
    set_arguments(node, parameters->kernelParams);
    return executable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Last first, since CUDA promises no order. */
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    *count = 0;
    for (Command *node = graph->last; node; node = node->previous, ++*count)
        if (nodes)
            nodes[*count] = node;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges,
                                    size_t *count)
{
    if ((*count = node->previous != NULL) && nodes && edges)
        *nodes = node->previous;
    return CUDA_SUCCESS;
}

#define GETTER(function, type, field)                \
    CUresult function(CUgraphNode node, type *value) \
    {                                                \
        *value = node->field;                        \
        return CUDA_SUCCESS;                         \
    }

GETTER(cuGraphNodeGetType, CUgraphNodeType, type)
GETTER(cuGraphMemcpyNodeGetParams, CUDA_MEMCPY3D, copy)
GETTER(cuGraphMemAllocNodeGetParams, CUDA_MEM_ALLOC_NODE_PARAMS, memory)
GETTER(cuGraphMemFreeNodeGetParams, CUdeviceptr, memory.dptr)
GETTER(cuGraphMemsetNodeGetParams, CUDA_MEMSET_NODE_PARAMS, fill)

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id, CUkernelNodeAttrValue *value)
{
    memset(value, 0, sizeof *value);
    return node && id ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
