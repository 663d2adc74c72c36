#include "process_state.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static const unsigned *limit_changes; /* see gate/limits.c; NULL in a process without the gate */

__attribute__((constructor)) static void find_gate(void)
{
    limit_changes = dlsym(RTLD_DEFAULT, "offtrace_limit_changes");
    dlerror();
}

/* For the main thread. Another process may change the limit too, but not as soon as this asks again. */
static uint64_t stack_limit(void)
{
    enum { TRUSTED_NS = 100000 };
    static struct rlimit limit;
    static uint64_t asked_ns, changes_then = -1;
    uint64_t now = monotonic_ns(), changes = limit_changes ? LOAD(*limit_changes) : changes_then + 1;
    if (changes != changes_then || now - asked_ns > TRUSTED_NS) {
        getrlimit(RLIMIT_STACK, &limit);
        asked_ns = now;
        changes_then = changes;
    }
    return limit.rlim_cur;
}

/* Destroys the attributes. */
static size_t stack_size_in(pthread_attr_t *attributes)
{
    size_t size = 0;
    pthread_attr_getstacksize(attributes, &size);
    pthread_attr_destroy(attributes);
    return size;
}

uint64_t own_stack_size(void)
{
    enum { UNKNOWN, MAIN_THREAD }; /* whose stack grows up to a limit that may change */
    static __thread size_t size __attribute__((tls_model("initial-exec")));
    if (size == UNKNOWN) {
        pthread_attr_t attributes;
        bool is_main = system_call(SYS_gettid, 0, 0, 0, 0) == getpid();
        size = is_main || pthread_getattr_np(pthread_self(), &attributes) ? MAIN_THREAD : stack_size_in(&attributes);
    }
    return size == MAIN_THREAD ? stack_limit() : size;
}

void put_process_fact(Thread *t, uint64_t thread_stack, int cpus)
{
    pthread_attr_t defaults;
    if (!thread_stack && pthread_getattr_default_np(&defaults) == 0)
        thread_stack = stack_size_in(&defaults);
    begin_fact(t, "process", 5);
    key_uint(t, "stack", own_stack_size());
    key_uint(t, "thread_stack", thread_stack);
    key_uint(t, "float_mode", read_float_mode());
    key_uint(t, "cpus", cpus ?: get_nprocs());
    key_uint(t, "machine_cpus", get_nprocs_conf());
}
