#include "agent.h"

#include <stdarg.h>
#include <stdio.h>

uint64_t contents_epoch = 1;
uint64_t missing_in;

static pthread_mutex_t snapshot_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static __thread unsigned snapshot_depth __attribute__((tls_model("initial-exec")));
static __thread Session *announced_to __attribute__((tls_model("initial-exec")));

uintptr_t return_synthetic_result(void) { return this_thread->synthetic_result; }

void begin_synthetic(Thread *t, uintptr_t result)
{
    t->synthetic_result = result;
    t->synthetic_depth++;
    t->flags |= t->standing_flags = SYNTHETIC;
}

void end_synthetic(Thread *t)
{
    if (!--t->synthetic_depth)
        t->flags = t->standing_flags = 0;
    t->writing = true;
}

/* The holder calls the driver, and a callback may come here while it holds the driver's lock. The
 * timeout breaks that deadlock, at the cost of a trace that may not replay. */
void begin_snapshot(void)
{
    struct timespec deadline = {.tv_sec = time(NULL) + 60};
    pthread_mutex_timedlock(&snapshot_lock, &deadline);
    if (!snapshot_depth++)
        announced_to = announce_snapshot();
}

void end_snapshot(void)
{
    if (!--snapshot_depth)
        withdraw_snapshot(announced_to);
    pthread_mutex_unlock(&snapshot_lock);
}

static void become_child(void)
{
    snapshot_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, become_child); }

void mark_missing(Thread *t, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (!*t->missing)
        vsnprintf(t->missing, sizeof t->missing, format, values);
    va_end(values);
}

bool put_missing(Thread *t)
{
    if (!*t->missing || is_synthetic(t))
        return false;
    begin_note(t, "missing", 1);
    key_text(t, "text", t->missing);
    *t->missing = 0;
    if (__atomic_exchange_n(&missing_in, t->segment, __ATOMIC_RELAXED) != t->segment) {
        begin_fact(t, "warning", 1);
        key_text(t, "text",
                 "some calls depend on state from before the attach that cannot be asked for, so "
                 "they do not replay; to avoid that, start the program with `offtrace record --idle`");
    }
    return true;
}
