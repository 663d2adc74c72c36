/* Notes what an object is when it first appears. */
#include "rules.h"
#include "process_state.h"

static void key_answer(Thread *t, const char *key, char *answer)
{
    key_text(t, key, answer);
    free(answer);
}

static void put_device(Thread *t, const char *fact, Object *object)
{
    size_t size;
    void *device = (void *)object->address;
    void *platform = ASK(void *, clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
    begin_fact(t, fact, 6);
    key_text(t, "api", "opencl");
    key_uint(t, "object", object->id);
    key_answer(t, "name", ASK_ALL(size, clGetDeviceInfo, device, CL_DEVICE_NAME));
    key_answer(t, "platform", ASK_ALL(size, clGetPlatformInfo, platform, CL_PLATFORM_NAME));
    key_answer(t, "version", ASK_ALL(size, clGetDeviceInfo, device, CL_DEVICE_VERSION));
    key_answer(t, "driver", ASK_ALL(size, clGetDeviceInfo, device, CL_DRIVER_VERSION));
}

/* The loader checks each driver's devices as it starts, when it cannot answer yet. */
void describe_device(Thread *t, Object *device)
{
    if (!t->nesting.in_runtime)
        put_device(t, "device seen", device);
}

/* All objects of one driver start with the same pointer, to its table of functions. */
static void *platform_of(void *handle)
{
    enum { MOST_PLATFORMS = 64 };
    void *platforms[MOST_PLATFORMS];
    uint32_t count = 0;
    real_clGetPlatformIDs(MOST_PLATFORMS, platforms, &count);
    for (uint32_t i = 0; i < LESSER(count, MOST_PLATFORMS); i++)
        if (*(void **)platforms[i] == *(void **)handle)
            return platforms[i];
    return NULL;
}

void **devices_of(void *context, size_t *count)
{
    size_t size;
    void **devices = ASK_ALL(size, clGetContextInfo, context, CL_CONTEXT_DEVICES);
    *count = size / sizeof *devices;
    /* The driver may have forgotten a context that was released before the attach. */
    void *platform = *count ? NULL : platform_of(context);
    uint32_t all = 0;
    if (!platform || real_clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &all) != CL_SUCCESS)
        return devices;
    free(devices);
    devices = allocate(all * sizeof *devices);
    if (real_clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, all, devices, NULL) == CL_SUCCESS)
        *count = all;
    return devices;
}

void describe_context(Thread *t, Object *context)
{
    size_t count;
    void **devices = devices_of((void *)context->address, &count);
    for (size_t i = 0; i < count; i++) {
        bool known = is_known(devices[i], KIND_DEVICE);
        put_device(t, "device", known ? find_object(devices[i]) : new_object(devices[i], KIND_DEVICE));
    }
    put_process_fact(t, 0, 0);
    begin_note(t, "context", 1);
    put_text(t, "devices");
    put_array(t, count);
    for (size_t i = 0; i < count; i++) {
        put_uint(t, id_of(devices[i], KIND_DEVICE));
        make_room(t);
    }
    free(devices);
}

void describe_kernel(Thread *t, Object *kernel)
{
    size_t size;
    char *name = ASK_ALL(size, clGetKernelInfo, (void *)kernel->address, CL_KERNEL_FUNCTION_NAME);
    kernel->label = intern_label(t, name);
    kernel_state((void *)kernel->address);
    begin_note(t, "kernel", 2);
    key_uint(t, "object", kernel->id);
    key_answer(t, "name", name);
}
