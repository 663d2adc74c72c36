/* Contexts, their devices, and what ends with them. */
#include "rules.h"

#include <stdio.h>

static CudaContext *contexts;

static CudaContext *add(void *handle, int device, bool is_primary)
{
    CudaContext *context = allocate(sizeof *context);
    lock_state();
    *context = (CudaContext){.next = contexts, .handle = handle, .device = device, .is_primary = is_primary};
    STORE(contexts, context);
    unlock_state();
    return context;
}

static CudaContext *find(void *handle)
{
    CudaContext *context = LOAD(contexts);
    while (context && (context->handle != handle || context->has_ended))
        context = context->next;
    return context;
}

CudaContext *cuda_current_context(void)
{
    void *handle = NULL;
    int device = 0;
    real_cuCtxGetCurrent(&handle);
    CudaContext *context = handle ? find(handle) : NULL;
    if (context || !handle || real_cuCtxGetDevice(&device))
        return context;
    lock_state();
    context = find(handle) ?: add(handle, device, true);
    unlock_state();
    return context;
}

void cuda_context_created(Thread *t, void *handle, int device)
{
    if (!t)
        cuda_renumber(handle);
    add(handle, device, false);
}

static int attribute(int device, unsigned which)
{
    int value = 0;
    real_cuDeviceGetAttribute(&value, which, device);
    return value;
}

int cuda_architecture(int device)
{
    enum { MAJOR = 75, MINOR = 76 };
    return 10 * attribute(device, MAJOR) + attribute(device, MINOR);
}

static void put_device(Thread *t, int device)
{
    char name[256] = "", version[32], driver[32];
    int release = 0;
    real_cuDeviceGetName(name, sizeof name, device);
    real_cuDriverGetVersion(&release);
    snprintf(version, sizeof version, "sm_%d", cuda_architecture(device));
    snprintf(driver, sizeof driver, "%d.%d", release / 1000, release % 1000 / 10);
    begin_fact(t, "device", 5);
    key_text(t, "api", "cuda");
    key_text(t, "name", name);
    key_text(t, "platform", "CUDA");
    key_text(t, "version", version);
    key_text(t, "driver", driver);
}

uint64_t cuda_context(Thread *t)
{
    CudaContext *context = cuda_current_context();
    if (!context)
        return 0;
    uint64_t id = id_of(context->handle, KIND_CONTEXT);
    if (LOAD(context->described_in) == cuda_recording(t))
        return id;
    STORE(context->described_in, cuda_recording(t));
    put_device(t, context->device);
    for (CudaContext *other = LOAD(contexts); other; other = other->next)
        if (other->device != context->device && LOAD(other->described_in) == cuda_recording(t))
            begin_fact(t, "several gpus", 0);
    return id;
}

/* A primary context comes back at the same address, with fresh globals. So it gets a new id. */
static void end(Thread *t, CudaContext *context)
{
    STORE(context->has_ended, true);
    cuda_free_all(t, context, NULL);
    cuda_renumber(context->handle);
}

void cuda_context_destroyed(Thread *t, void *handle)
{
    CudaContext *context = find(handle);
    if (context)
        end(t, context);
}

void cuda_primary_context_left(Thread *t, int device, bool is_reset)
{
    unsigned flags;
    int is_active = true;
    if (!is_reset && (real_cuDevicePrimaryCtxGetState(device, &flags, &is_active) || is_active))
        return;
    for (CudaContext *context = LOAD(contexts); context; context = context->next)
        if (context->is_primary && context->device == device && !context->has_ended)
            end(t, context);
}

void cuda_renumber(void *handle)
{
    Object *object = find_object(handle);
    if (object) {
        object->id = kind_of(object);
        object->made = false;
    }
}
