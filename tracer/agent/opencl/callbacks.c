/* Wraps the program's callbacks. Only an event's closure is freed: the others are few, and drivers
 * differ in how often they call them. */
#include "rules.h"

typedef struct {
    void *function, *user_data;
    uint64_t event_id;
} Closure;

void reroute(void **function, void **user_data, void *trampoline)
{
    if (!*function)
        return;
    Closure *closure = allocate(sizeof *closure);
    *closure = (Closure){*function, *user_data, 0};
    *function = trampoline;
    *user_data = closure;
}

Callback begin_notification(void *complete_event, uint64_t event_id)
{
    Callback callback = begin_callback();
    Thread *t = begin_annotation();
    if (!t)
        return callback;
    if (event_id) {
        begin_note(t, "notified", 1);
        key_uint(t, "event", event_id);
    }
    if (watches_host(t))
        check_transfers(t);
    settle(t, complete_event);
    settle_ahead_of(t, &complete_event, complete_event != NULL);
    end_annotation(t);
    return callback;
}

static void on_event(void *event, int32_t status, void *data)
{
    Closure closure = *(Closure *)data;
    free(data);
    Callback callback = begin_notification(status == CL_COMPLETE ? event : NULL,
                                           status <= CL_COMPLETE ? closure.event_id : 0);
    ((void (*)(void *, int32_t, void *))closure.function)(event, status, closure.user_data);
    end_callback(callback);
}

void reroute_event(void *event, void **function, void **user_data)
{
    reroute(function, user_data, on_event);
    if (*function)
        ((Closure *)*user_data)->event_id = id_of(event, KIND_EVENT);
}

void on_object(void *object, void *data)
{
    Closure *closure = data;
    Callback callback = begin_notification(NULL, 0);
    ((void (*)(void *, void *))closure->function)(object, closure->user_data);
    end_callback(callback);
}

/* The callback may use the new program before clLinkProgram has returned it. */
void on_linked(void *program, void *data)
{
    if (program && this_thread && this_thread->nesting.function == FUNCTION_clLinkProgram
        && this_thread->nesting.in_runtime)
        new_object(program, KIND_PROGRAM)->announced = true;
    on_object(program, data);
}

void on_context_error(const char *text, const void *detail, size_t size, void *data)
{
    /* The driver has refused one of the agent's own calls. Many programs would exit on hearing that. */
    if (this_thread && this_thread->writing)
        return;
    Closure *closure = data;
    Callback callback = begin_callback();
    ((void (*)(const char *, const void *, size_t, void *))closure->function)(text, detail, size,
                                                                             closure->user_data);
    end_callback(callback);
}

static void on_svm_free(void *queue, uint32_t count, void **pointers, void *data)
{
    Closure *closure = data;
    Callback callback = begin_notification(NULL, 0);
    ((void (*)(void *, uint32_t, void **, void *))closure->function)(queue, count, pointers,
                                                                    closure->user_data);
    end_callback(callback);
}

/* With a function of its own, the program frees the memory itself, by clSVMFree. */
void begin_svm_free(Thread *t, unsigned count, void **pointers, void **function, void **user_data)
{
    reroute(function, user_data, on_svm_free);
    if (!*function && pointers && readable(t, pointers, count * sizeof *pointers))
        for (unsigned i = 0; i < count; i++)
            forget_allocation(t, pointers[i]);
}
