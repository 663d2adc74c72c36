#include "agent.h"

#include <fnmatch.h>

/* The launches of the call that this thread is in. One launch function may call another. */
static __thread struct {
    uint64_t count, selected;
} launching __attribute__((tls_model("initial-exec")));

static void open_window(Session *s)
{
    __atomic_store_n(&s->active, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&s->armed, __ATOMIC_SEQ_CST)) /* another thread has closed it */
        STORE(s->active, 0);
}

static void close_window(Session *s)
{
    __atomic_store_n(&s->armed, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&s->active, 0, __ATOMIC_SEQ_CST);
    ring_doorbell(s);
}

bool is_selected_kernel(const char *kernel)
{
    return fnmatch((char *)session->kernel_glob, kernel ?: "", 0) == 0;
}

LaunchCount count_launch(const char *kernel)
{
    return count_launches(!selects_kernels() || is_selected_kernel(kernel));
}

LaunchCount count_launches(uint64_t count)
{
    Session *s = session;
    if (launching.count || !count)
        return UNCOUNTED;
    uint64_t first = __atomic_fetch_add(&s->launches, count, __ATOMIC_RELAXED);
    uint64_t next = first + count, end = LOAD(s->end_launch);
    if (first >= end) {
        if (!selects_kernels())
            close_window(s);
        return UNCOUNTED;
    }
    launching.count = count;
    if (next <= s->first_launch)
        return COUNTED;
    if (selects_kernels()) {
        launching.selected = LESSER(next, end) - (first > s->first_launch ? first : s->first_launch);
        expire_contents();
        return LAST_OF_WINDOW;
    }
    if (!s->active)
        open_window(s);
    return next >= end ? LAST_OF_WINDOW : COUNTED;
}

void end_counted_launch(LaunchCount counted, bool failed)
{
    Session *s = session;
    uint64_t count = launching.count;
    launching.count = 0;
    if (failed) /* a launch that is refused has no number */
        __atomic_sub_fetch(&s->launches, LESSER(LOAD(s->launches), count), __ATOMIC_RELAXED);
    else if (counted == LAST_OF_WINDOW && selects_kernels()
             && __atomic_add_fetch(&s->launches_selected, launching.selected, __ATOMIC_RELAXED)
                    >= s->end_launch - s->first_launch)
        close_window(s);
}
