/* Functions that programs get by their address. */
#include "rules.h"

#include <stdarg.h>

#define VERSION(major, minor, patch) ((major) << 22 | (minor) << 12 | (patch))

/* The version that the platform's devices have, or 0. */
static uint32_t version_of(void *platform, const char *extension)
{
    enum { MOST_DEVICES = 64 };
    void *devices[MOST_DEVICES];
    uint32_t count = 0, version = 0;
    real_clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, &count);
    for (uint32_t i = 0; i < LESSER(count, MOST_DEVICES) && !version; i++) {
        size_t size;
        struct { uint32_t version; char name[64]; } *all =
            ASK_ALL(size, clGetDeviceInfo, devices[i], CL_DEVICE_EXTENSIONS_WITH_VERSION);
        for (size_t n = 0; n < size / sizeof *all; n++)
            version = strcmp(all[n].name, extension) ? version : all[n].version;
        free(all);
    }
    return version;
}

static bool is_older(void *platform, const char *extension, uint32_t than)
{
    if (!platform)
        real_clGetPlatformIDs(1, &platform, NULL);
    uint32_t version = IN_DRIVER(version_of(platform, extension));
    return version && version < than;
}

/* Before version 0.9.5 of command buffers, these lacked their third parameter, `properties`. The
 * program gets a function that adds it, and the wrapper calls one that drops it again. */
#define OLDER_COMMANDS(each)                                                                          \
    each(BarrierWithWaitList) each(CopyBuffer) each(CopyBufferRect) each(CopyBufferToImage)            \
    each(CopyImage) each(CopyImageToBuffer) each(FillBuffer) each(FillImage) each(SVMMemcpy) each(SVMMemFill)

typedef int32_t Adapted(void *buffer, void *queue, ...);

/* All their arguments are integers or pointers, and words beyond the last one are ignored. */
static int32_t pass_on(Adapted *function, void *buffer, void *queue, va_list rest, bool adds)
{
    enum { MOST = 14 }; /* those of clCommandCopyBufferRectKHR */
    void *words[2 + MOST] = {NULL}, **w = words + 2 * !adds;
    for (int i = 1; i <= MOST; i++)
        words[i] = va_arg(rest, void *);
    return function(buffer, queue, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10],
                    w[11], w[12], w[13]);
}

#define ADAPTER(name, function, adds)                                \
    static int32_t name(void *buffer, void *queue, ...)              \
    {                                                                \
        va_list rest;                                                \
        va_start(rest, queue);                                       \
        int32_t status = pass_on(function, buffer, queue, rest, adds); \
        va_end(rest);                                                \
        return status;                                               \
    }

#define ADAPTERS(name)                              \
    static Adapted *driver_##name, *wrapper_##name; \
    ADAPTER(widen_##name, wrapper_##name, true)     \
    ADAPTER(narrow_##name, driver_##name, false)
OLDER_COMMANDS(ADAPTERS)

#define ROW(name) {"clCommand" #name "KHR", &driver_##name, &wrapper_##name, widen_##name, narrow_##name},
static const struct {
    const char *name;
    Adapted **driver, **wrapper;
    void *widen, *narrow;
} adapters[] = {OLDER_COMMANDS(ROW)};

void *wrap_extension(Thread *t, void *platform, const char *name, void *target)
{
    if (!target || !is_programs_call(t) || (t && t->nesting.in_runtime))
        return target;
    for (__auto_type a = adapters; a < adapters + sizeof adapters / sizeof *a; a++) {
        if (strcmp(a->name, name) || !is_older(platform, "cl_khr_command_buffer", VERSION(0, 9, 5)))
            continue;
        if (*a->driver && *a->driver != target)
            return wrap_by_address(t, "a command function of a second older driver", target, false);
        *a->driver = target;
        *a->wrapper = wrap_by_address(t, name, a->narrow, false);
        return a->widen;
    }
    if (!strcmp(name, "clUpdateMutableCommandsKHR")
        && is_older(platform, "cl_khr_command_buffer_mutable_dispatch", VERSION(0, 9, 2)))
        name = "an older form of clUpdateMutableCommandsKHR";
    /* A clGet function changes nothing, but one that gives a device pointer leads to unknown memory. */
    return wrap_by_address(t, name, target, !strncmp(name, "clGet", 5) && !strstr(name, "Pointer"));
}

void *extension_function(void *context, const char *name)
{
    size_t count;
    void **devices = devices_of(context, &count);
    void *platform = count ? ASK(void *, clGetDeviceInfo, *devices, CL_DEVICE_PLATFORM) : NULL;
    free(devices);
    return platform ? real_clGetExtensionFunctionAddressForPlatform(platform, name) : NULL;
}
