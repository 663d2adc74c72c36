/* Counts changes to the process's limits, so that the agent need not ask for them at each launch.
 * These make the system call themselves, as glibc does: dlsym is not safe after `vfork`. */
#include "gate.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

EXPORTED unsigned offtrace_limit_changes;

static int change(pid_t pid, int resource, const void *limit, void *old)
{
    int result = syscall(SYS_prlimit64, pid, resource, limit, old);
    __atomic_add_fetch(&offtrace_limit_changes, 1, __ATOMIC_RELEASE);
    return result;
}

#define DEFINE_FORMS(bits)                                                                               \
    EXPORTED int setrlimit##bits(__rlimit_resource_t resource, const struct rlimit##bits *limit)         \
    {                                                                                                    \
        return change(0, resource, limit, NULL);                                                         \
    }                                                                                                    \
    EXPORTED int prlimit##bits(pid_t pid, __rlimit_resource_t resource, const struct rlimit##bits *limit, \
                               struct rlimit##bits *old)                                                 \
    {                                                                                                    \
        return change(pid, resource, limit, old);                                                        \
    }

DEFINE_FORMS()
DEFINE_FORMS(64)
