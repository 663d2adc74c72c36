/* Questions for libomptarget, and for the libomp that it is linked with. */
#include "rules.h"

#include <dlfcn.h>
#include <stdio.h>

static struct {
    char version[64]; /* the library's file name */
    int (*default_device)(void);
    int (*thread_number)(void *location);
    void **(*async_handle)(int thread);
    char *(*demangle)(const char *name, char *room, size_t *size, int *status);
} runtime;

static bool found;

__thread unsigned tally;

/* As the runtime itself is bound: to the program's symbols first, then to its own libraries'. */
static void *symbol(void *library, const char *name)
{
    return dlsym(RTLD_DEFAULT, name) ?: dlsym(library, name);
}

void find_runtime(void)
{
    Dl_info about = {.dli_fname = ""};
    for (int slot = 0; slot < SLOTS; slot++)
        if (slots[FUNCTION___tgt_register_lib][slot].target)
            dladdr(slots[FUNCTION___tgt_register_lib][slot].target, &about);
    snprintf(runtime.version, sizeof runtime.version, "%s", basename(about.dli_fname));
    void *library = dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    runtime.default_device = symbol(library, "omp_get_default_device");
    runtime.thread_number = symbol(library, "__kmpc_global_thread_num");
    runtime.async_handle = symbol(library, "__kmpc_omp_get_target_async_handle_ptr");
    runtime.demangle = symbol(library, "__cxa_demangle");
    if (library)
        dlclose(library);
    dlerror();
    STORE(found, true);
}

static void need_runtime(void)
{
    if (!LOAD(found))
        find_runtime();
}

static bool is_first_time(const Thread *t, const Session **done_in)
{
    return LOAD(*done_in) != t->session
           && __atomic_exchange_n(done_in, t->session, __ATOMIC_RELAXED) != t->session;
}

static void describe_once(Thread *t, int device)
{
    static const Session *described_in[256];
    if (!is_first_time(t, &described_in[device % 256]))
        return;
    char name[32];
    snprintf(name, sizeof name, "OpenMP device %d", device);
    need_runtime();
    begin_fact(t, "device", 5);
    key_text(t, "api", "omp");
    key_text(t, "name", name);
    key_text(t, "platform", image_targets());
    key_text(t, "version", "OpenMP offload");
    key_text(t, "driver", runtime.version);
}

bool is_host(int device) { return device == real_omp_get_num_devices(); }

static int place(Thread *t, int device, int count)
{
    begin_note(t, "placement", 2);
    put_text(t, "device");
    put_int(t, device);
    key_uint(t, "host", count);
    if (device < 0 || device >= count)
        return ON_HOST;
    describe_once(t, device);
    return device;
}

int place_routine(Thread *t, int device)
{
    return by_program(t) ? place(t, device, real_omp_get_num_devices()) : ON_HOST;
}

int place_construct(Thread *t, int64_t device)
{
    enum { DEFAULT_DEVICE = -1 };
    if (!by_program(t))
        return ON_HOST;
    need_runtime();
    if (device == DEFAULT_DEVICE && runtime.default_device)
        device = runtime.default_device();
    /* With no device at all, the runtime takes every number for the host's. */
    int count = real_omp_get_num_devices();
    return place(t, count ? device : 0, count);
}

/* libomp would poll this handle later, from any thread. It takes NULL for work that is done. */
void finish_nowait(void)
{
    if (!runtime.async_handle || !real___tgt_target_nowait_query)
        return;
    void **handle = runtime.async_handle(runtime.thread_number(NULL));
    while (handle && *handle)
        real___tgt_target_nowait_query(handle);
}

char *demangle(const char *name)
{
    int status;
    need_runtime();
    return runtime.demangle && strncmp(name, "_Z", 2) == 0
               ? runtime.demangle(name, NULL, NULL, &status)
               : NULL;
}

void warn_of_foreign_queue(Thread *t)
{
    static const Session *warned_in;
    if (!is_first_time(t, &warned_in))
        return;
    begin_fact(t, "warning", 1);
    key_text(t, "text", "the program took a native handle from an interop object; "
                        "work that it sent through the handle is not in the trace");
}
