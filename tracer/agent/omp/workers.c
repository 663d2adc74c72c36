/* Counts the threads that are in the runtime, so that a snapshot can wait until none is. */
#include "rules.h"

static const int64_t LONGEST_PAUSE_NS = 30 * 1000000000L;

static int workers, pauses;
uint64_t unrecorded_work;
static __thread int work_depth __attribute__((tls_model("initial-exec")));
static __thread bool is_pausing __attribute__((tls_model("initial-exec")));

static void become_child(void) { workers = work_depth > 0, pauses = 0; }

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, become_child); }

void begin_work(void)
{
    if (work_depth++ || is_pausing)
        return;
    while (__atomic_add_fetch(&workers, 1, __ATOMIC_SEQ_CST),
           __atomic_load_n(&pauses, __ATOMIC_SEQ_CST)) {
        __atomic_sub_fetch(&workers, 1, __ATOMIC_SEQ_CST);
        while (LOAD(pauses))
            nap(100000);
    }
}

void end_work(bool recorded)
{
    if (--work_depth || is_pausing)
        return;
    if (!recorded)
        saw_work();
    __atomic_sub_fetch(&workers, 1, __ATOMIC_SEQ_CST);
}

bool sole_work(void) { return __atomic_load_n(&workers, __ATOMIC_SEQ_CST) == 1; }

void saw_work(void)
{
    NEXT(unrecorded_work);
    distrust_blocks();
}

void pause_others(Thread *t)
{
    begin_snapshot();
    is_pausing = true;
    __atomic_add_fetch(&pauses, 1, __ATOMIC_SEQ_CST);
    int64_t deadline = monotonic_ns() + LONGEST_PAUSE_NS;
    while (__atomic_load_n(&workers, __ATOMIC_SEQ_CST) > (work_depth > 0)
           && t->session->listening) {
        if (monotonic_ns() > deadline) {
            put_gap(t, "the OpenMP devices were read while another thread's call was still at work");
            return;
        }
        nap(100000);
    }
}

void resume_others(void)
{
    __atomic_sub_fetch(&pauses, 1, __ATOMIC_SEQ_CST);
    is_pausing = false;
    end_snapshot();
}
