/* Questions for libomptarget, and for the libomp that it is linked with. */
#include "rules.h"

#include <dlfcn.h>
#include <stdio.h>

static struct {
    char version[64]; /* the library's file name */
    bool is_known;
    int (*default_device)(void);
    int (*thread_number)(void *location);
    void (*wait_for_tasks)(void *location, int thread, int count, void *list, int more, void *others);
    void **(*async_handle)(int thread);
    char *(*demangle)(const char *name, char *room, size_t *size, int *status);
} runtime;

static bool found;
bool runtime_is_unknown, copies_back_all;

__thread unsigned tally;

void *entry_of(int function)
{
    void *entry = NULL;
    for (int slot = 0; slot < SLOTS && !entry; slot++)
        entry = slots[function][slot].target;
    return entry;
}

static const char *runtime_path(void)
{
    Dl_info about = {.dli_fname = ""};
    dladdr(entry_of(FUNCTION___tgt_register_lib), &about);
    return about.dli_fname;
}

/* As the runtime itself is bound: to the program's symbols first, then to its own libraries'. */
void *runtime_symbol(const char *name)
{
    void *library = dlopen(runtime_path(), RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = dlsym(RTLD_DEFAULT, name) ?: dlsym(library, name);
    if (library)
        dlclose(library);
    dlerror();
    return symbol;
}

static void find_runtime(void)
{
    char *path = realpath(runtime_path(), NULL); /* a link's name may lack the version */
    snprintf(runtime.version, sizeof runtime.version, "%s", basename(path ?: runtime_path()));
    free(path);
    int llvm = 0;
    sscanf(runtime.version, "libomptarget.so.%d", &llvm);
    bool is_intels = real_omp_target_alloc_shared;
    runtime.is_known = is_intels || (OLDEST_LLVM <= llvm && llvm <= NEWEST_LLVM);
    copies_back_all = llvm >= FIRST_LLVM_TO_COPY_BACK_ALL;
    runtime_is_unknown |= !runtime.is_known;
    runtime.default_device = runtime_symbol("omp_get_default_device");
    runtime.thread_number = runtime_symbol("__kmpc_global_thread_num");
    runtime.wait_for_tasks = is_intels ? runtime_symbol("__kmpc_omp_wait_deps") : NULL;
    runtime.async_handle = runtime_symbol("__kmpc_omp_get_target_async_handle_ptr");
    runtime.demangle = runtime_symbol("__cxa_demangle");
    STORE(found, true);
}

static void need_runtime(void)
{
    if (!LOAD(found))
        find_runtime();
}

/* As use_device_ptr asks. Marked as a member, the item changes no reference count. */
uintptr_t look_up_pointer(int device, uintptr_t pointer)
{
    void *base = (void *)pointer, *begin = base;
    int64_t size = 0;
    uint64_t type = OMP_TGT_MAPTYPE_RETURN_PARAM | MEMBER_OF_FIRST;
    real___tgt_target_data_begin_mapper(NULL, device, 1, &base, &begin, &size, &type, NULL, NULL);
    return base == begin ? 0 : (uintptr_t)base;
}

/* On an APU, ROCm turns zero-copy on by itself. Only a map shows it: its data stays where it is. */
static bool is_zero_copy(int device)
{
    static char byte;
    void *base = &byte, *begin = &byte;
    int64_t size = sizeof byte;
    uint64_t type = OMP_TGT_MAPTYPE_RETURN_PARAM;
    real___tgt_target_data_begin_mapper(NULL, device, 1, &base, &begin, &size, &type, NULL, NULL);
    real___tgt_target_data_end_mapper(NULL, device, 1, &begin, &begin, &size, &type, NULL, NULL);
    return base == begin;
}

bool is_first_time(const Thread *t, uint64_t *done_in)
{
    return LOAD(*done_in) != t->segment
           && __atomic_exchange_n(done_in, t->segment, __ATOMIC_RELAXED) != t->segment;
}

void check_runtime(Thread *t)
{
    static uint64_t reported_in;
    find_runtime();
    if (!runtime.is_known && is_first_time(t, &reported_in))
        put_gap(t, "the program's runtime, %s, is unknown to offtrace; " KNOWN_RUNTIMES, runtime.version);
}

static void describe_once(Thread *t, int device)
{
    static uint64_t described_in[256];
    if (!is_first_time(t, &described_in[device % 256]))
        return;
    const char *target = target_of_device(device);
    char name[32];
    snprintf(name, sizeof name, "OpenMP device %d", device);
    need_runtime();
    begin_fact(t, "device", 5);
    key_text(t, "api", "omp");
    key_text(t, "name", name);
    key_text(t, "platform", target);
    key_text(t, "version", "OpenMP offload");
    key_text(t, "driver", runtime.version);
    if (strstr(target, AMD_GPU) && !runtime_is_unknown && !unified_memory && is_zero_copy(device))
        note_requirements(t, OMP_REQ_AUTO_ZERO_COPY);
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
    if (sanitizes(t) && !is_synthetic(t))
        note_target_task(t);
    return device;
}

int place_routine(Thread *t, int device)
{
    return by_program(t) ? place(t, device, real_omp_get_num_devices()) : ON_HOST;
}

static int64_t resolved(int64_t device)
{
    enum { DEFAULT_DEVICE = -1 };
    need_runtime();
    return device == DEFAULT_DEVICE && runtime.default_device ? runtime.default_device() : device;
}

int device_number(int64_t device)
{
    device = resolved(device);
    return 0 <= device && device < real_omp_get_num_devices() ? device : ON_HOST;
}

int place_construct(Thread *t, int64_t device)
{
    if (!by_program(t))
        return ON_HOST;
    device = resolved(device);
    /* With no device at all, the runtime takes every number for the host's. */
    int count = real_omp_get_num_devices();
    return place(t, count ? device : 0, count);
}

bool waits_in_place(int count, void *dependences, int more, void *others)
{
    if (!LOAD(session) || !real_omp_target_alloc_shared)
        return false;
    need_runtime();
    if (runtime.wait_for_tasks && (count || more))
        runtime.wait_for_tasks(NULL, runtime.thread_number(NULL), count, dependences, more, others);
    return runtime.wait_for_tasks;
}

struct kernel_args *without_nowait(const struct kernel_args *args, struct kernel_args *copy)
{
    *copy = *args;
    copy->Flags &= ~OMP_KERNEL_NOWAIT;
    return copy;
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
    static uint64_t warned_in;
    if (!is_first_time(t, &warned_in))
        return;
    begin_fact(t, "warning", 1);
    key_text(t, "text", "the program took a native handle from an interop object; "
                        "work that it sent through the handle is not in the trace");
}
