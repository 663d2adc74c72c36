/* The preloaded library that holds a process until its hooks are in.
 *
 * Hooking costs a few tenths of a second, which shells and compilers should not pay. So a process
 * is held at its start only if it is the recorded program or links a traced library, and
 * otherwise at the first dlopen that may load one.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "channel.h"
#include "gate.h"
#include "last_thread.h"
#include "markers.h"

static char injector_name[100], program_name[64];
static pid_t recorder;
static bool hooked, being_hooked;
static pthread_mutex_t hooking = PTHREAD_MUTEX_INITIALIZER;

static void on_main_thread_exit(void *unused)
{
    if (hooked)
        start_exit_watcher(unused);
}

/* The requests are listed in recorder/injector.py. */
static Channel reach_injector(void)
{
    Channel channel = open_channel(injector_name);
    channel.timeout.peer = 0; /* that is the recorder; the injector works on while it is stopped */
    return channel;
}

static void await_answer(Channel *channel)
{
    if (receive(channel, &(char){0}, 1) < 0)
        send_all(channel, "!", 1);
    close(channel->socket);
}

void report_gap(const char *program, const char *cause)
{
    char request[512];
    snprintf(request, sizeof request, "G%s\n%s", cause, program);
    Channel channel = reach_injector();
    send_all(&channel, request, strlen(request));
    await_answer(&channel);
}

/* Each of Frida's threads would get a malloc arena, with 64 MB of address space that never comes
 * back. Under a limit where that matters, threads share arenas instead; glibc cannot undo this. */
static void spare_address_space(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < 16ull << 30)
        mallopt(M_ARENA_MAX, 1);
}

static void wait_for_hooks(void)
{
    Channel channel = reach_injector();
    if (channel.socket < 0)
        return;
    /* Frida's threads inherit this mask. Without it they take signals meant for sigwait. */
    sigset_t all, mask;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV); /* Frida's calls end in one; if blocked, it loses its handler */
    sigdelset(&all, SIGSTKFLT); /* see `has_fridas_mask` */
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    prctl(PR_SET_PTRACER, recorder);
    spare_address_space();
    char request[100];
    snprintf(request, sizeof request, "%c%s\n", thread_id() == getpid() ? 'H' : 'T', program_name);
    send_all(&channel, request, strlen(request));
    await_answer(&channel);
    prctl(PR_SET_PTRACER, 0);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void ensure_hooked(void)
{
    int error = errno;
    pthread_mutex_lock(&hooking);
    __atomic_store_n(&being_hooked, true, __ATOMIC_RELEASE);
    if (!hooked && *injector_name) {
        /* Frida's descriptors must not take the place of a standard stream that is closed. */
        int plugs[4], count = 0;
        while ((plugs[count] = open("/", O_PATH | O_CLOEXEC)) < 3 && plugs[count] >= 0)
            count++;
        close(plugs[count]);
        wait_for_hooks();
        while (count)
            close(plugs[--count]);
    }
    __atomic_store_n(&hooked, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&hooking);
    errno = error;
}

static bool is_frida(const void *code)
{
    Dl_info library;
    /* Frida loads its agent from a descriptor, as /proc/self/fd/N or /proc/PID/fd/N. */
    return __atomic_load_n(&being_hooked, __ATOMIC_ACQUIRE) && dladdr(code, &library)
           && fnmatch("/proc/*/fd/*", library.dli_fname, 0) == 0;
}

/* Jumping to the real dlopen, rather than calling it, keeps the caller's RUNPATH in force. */
__attribute__((used)) static void *before_dlopen(const char *file, void *caller)
{
    static Dlopen *real_dlopen;
    int error = errno;
    if (!real_dlopen)
        real_dlopen = dlsym(RTLD_NEXT, "dlopen");
    if (file && !__atomic_load_n(&hooked, __ATOMIC_ACQUIRE) && !is_frida(caller)
        && may_load_traced_library(file, caller, real_dlopen))
        ensure_hooked();
    errno = error;
    return real_dlopen;
}

DETOUR(dlopen, before_dlopen);
__asm__(".globl dlopen");

/* The gate is not in other namespaces, so it would not see what they go on to load. */
__attribute__((used)) static void *before_dlmopen(void)
{
    ensure_hooked();
    return dlsym(RTLD_NEXT, "dlmopen");
}

DETOUR(dlmopen, before_dlmopen);
__asm__(".globl dlmopen");

static bool links_traced_library(void)
{
    static const char *const markers[] = {MARKERS};
    bool found = false;
    for (size_t i = 0; !found && i < sizeof markers / sizeof *markers; i++)
        found = dlsym(RTLD_DEFAULT, markers[i]);
    dlerror();
    return found;
}

/* What the first program goes on to exec is treated as a child. */
static bool is_first_program(void)
{
    if (getppid() != recorder)
        return false;
    char answer = 0;
    Channel channel = reach_injector();
    send_all(&channel, "F", 1);
    receive(&channel, &answer, 1);
    close(channel.socket);
    return answer == '1';
}

/* Another thread may have been waiting for the hooks. */
static void become_child(void) { hooking = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

/* This runs before libc's own constructor, when getenv does not work yet. */
__attribute__((constructor)) static void open_gate(int argc, char **argv, char **environment)
{
    snprintf(program_name, sizeof program_name, "%s", argc ? basename(argv[0]) : "");
    sscanf(read_environment(environment), "%d:%99[^:]", &recorder, injector_name);
    find_exec_functions();
    if (!environ)
        environ = environment;
    pthread_atfork(NULL, NULL, become_child);
    when_this_thread_ends(on_main_thread_exit);
    if (links_traced_library() || is_first_program())
        ensure_hooked();
}
