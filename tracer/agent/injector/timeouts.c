/* Takes the time limits off Frida, in the injector.
 *
 * Frida gives a process 5 s for each step of an injection. It then abandons a call that it made in
 * the main thread, or unmaps the loader that another thread runs, so a process that is short of CPU
 * time would crash. The limit has no setting, but it depends on three functions of the C library.
 */
#include <link.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SECOND_NS = 1000000000 };

static int64_t now_ns;

/* Frida's clock moves only when it pauses. */
static int read_clock(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC)
        return clock_gettime(clock, time);
    int64_t ns = __atomic_load_n(&now_ns, __ATOMIC_RELAXED);
    *time = (struct timespec){ns / SECOND_NS, ns % SECOND_NS};
    return 0;
}

/* A wait of under a second is a pause. A longer one is for a time limit, and never runs out. */
static int await_events(struct pollfd *files, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    const struct timespec *pause = timeout && timeout->tv_sec == 0 ? timeout : NULL;
    int ready = ppoll(files, count, pause, mask);
    if (ready == 0 && pause)
        __atomic_fetch_add(&now_ns, pause->tv_nsec, __ATOMIC_RELAXED);
    return ready;
}

/* Frida polls for a stop, and those pauses would add up. With __WCLONE, this blocks for a process
 * that it traces, and fails for an ordinary child. */
static pid_t await_stop(pid_t pid, int *status, int options)
{
    while (pid > 0 && status && waitpid(pid, status, (options & ~WNOHANG) | __WCLONE) == pid) {
        if (!WIFSTOPPED(*status) || WSTOPSIG(*status) != SIGSTOP)
            return pid;
        /* Frida would take SIGSTOP for a crash. Deliver it, and then wait for SIGCONT. */
        ptrace(*status >> 16 == PTRACE_EVENT_STOP ? PTRACE_LISTEN : PTRACE_CONT, pid, NULL, (long)SIGSTOP);
    }
    return waitpid(pid, status, options);
}

static uintptr_t dynamic_value(const struct link_map *library, long tag)
{
    const ElfW(Dyn) *entry = library->l_ld;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL)
        entry++;
    return entry->d_un.d_val;
}

/* Unlike LD_PRELOAD, this leaves Python's calls alone. */
static void redirect_import(const struct link_map *library, const char *name, void *replacement)
{
    const ElfW(Rela) *imports = (void *)dynamic_value(library, DT_JMPREL);
    const ElfW(Sym) *symbols = (void *)dynamic_value(library, DT_SYMTAB);
    const char *names = (void *)dynamic_value(library, DT_STRTAB);
    for (size_t i = 0; i < dynamic_value(library, DT_PLTRELSZ) / sizeof *imports; i++) {
        uintptr_t slot = library->l_addr + imports[i].r_offset;
        if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, name) == 0
            && mprotect((void *)(slot & -getpagesize()), 1, PROT_READ | PROT_WRITE) == 0)
            *(void **)slot = replacement;
    }
}

/* `frida` is what dlopen gave for Frida's extension module. */
__attribute__((visibility("default"))) void offtrace_remove_timeouts(const struct link_map *frida)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    now_ns = now.tv_sec * SECOND_NS + now.tv_nsec;
    redirect_import(frida, "ppoll", await_events);
    redirect_import(frida, "clock_gettime", read_clock);
    redirect_import(frida, "waitpid", await_stop);
}
