#include "agent.h"
#include "pausing.h"

enum { FIRST_WAIT_NS = 10000000, LONGEST_WAIT_NS = 1000000000, REST_AFTER_A_WAIT = 20 };

__thread unsigned callback_depth;

static Pause current;
/* These two are the pausing thread's. Failed attempts grow longer, and rarer in proportion. */
static int64_t wait_ns = FIRST_WAIT_NS, not_before_ns;

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, resume_threads); }

bool pause_threads(Thread *t, Pause why)
{
    int64_t start = monotonic_ns();
    if (start < LOAD(not_before_ns) || !__sync_bool_compare_and_swap(&current, 0, why))
        return false;
    while (is_another_thread_busy(t)) {
        if (monotonic_ns() - start > wait_ns) {
            STORE(not_before_ns, start + REST_AFTER_A_WAIT * wait_ns);
            wait_ns = LESSER(2 * wait_ns, LONGEST_WAIT_NS);
            resume_threads();
            return false;
        }
        nap(20000);
    }
    return true;
}

void resume_threads(void) { STORE(current, 0); }

static bool must_wait(void)
{
    Pause why = __atomic_load_n(&current, __ATOMIC_SEQ_CST);
    return why && !(why == READING && callback_depth);
}

void become_busy(Thread *t)
{
    while (__atomic_store_n(&t->is_busy, true, __ATOMIC_SEQ_CST), unlikely(must_wait())) {
        STORE(t->is_busy, false);
        while (must_wait())
            nap(20000);
    }
}
