#include "agent.h"

#include <fnmatch.h>

/* One launch function may call another. */
static __thread bool launching __attribute__((tls_model("initial-exec")));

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

LaunchCount count_launch(const char *kernel)
{
    Session *s = session;
    if (launching || (selects_kernels() && fnmatch((char *)s->kernel_glob, kernel ?: "", 0) != 0))
        return UNCOUNTED;
    uint64_t number = NEXT(s->launches) - 1, end = LOAD(s->end_launch);
    if (number >= end) {
        if (!selects_kernels())
            close_window(s);
        return UNCOUNTED;
    }
    launching = true;
    if (number < s->first_launch)
        return COUNTED;
    if (selects_kernels()) {
        expire_contents();
        return LAST_OF_WINDOW;
    }
    if (!s->active)
        open_window(s);
    return number + 1 == end ? LAST_OF_WINDOW : COUNTED;
}

void end_counted_launch(LaunchCount counted, bool failed)
{
    Session *s = session;
    launching = false;
    if (failed) /* a launch that is refused has no number */
        __atomic_sub_fetch(&s->launches, LOAD(s->launches) > 0, __ATOMIC_RELAXED);
    else if (counted == LAST_OF_WINDOW && selects_kernels()
             && NEXT(s->launches_selected) >= s->end_launch - s->first_launch)
        close_window(s);
}
