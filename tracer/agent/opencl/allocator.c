/* `--sanitize`: hooks.js puts these in place of the C library's functions. */
#include "rules.h"

enum { LEAST_SLACK = 1 << 12, MOST_SLACK = 1 << 18 };

/* hooks.js sets these first. */
EXPORTED size_t (*offtrace_usable_size)(void *);
EXPORTED void (*offtrace_real_free)(void *);
EXPORTED int (*offtrace_real_posix_memalign)(void **, size_t, size_t);

EXPORTED bool offtrace_wants_allocator(void) { return session->sanitize && !session->mid_run; }

EXPORTED void offtrace_free(void *block)
{
    if (block && has_watches())
        report_free(block, offtrace_usable_size(block));
    offtrace_real_free(block);
}

/* A CPU's driver takes its buffers from the heap. With spare room after them, a kernel's overrun
 * does not end the program before its later faults are recorded. */
EXPORTED int offtrace_posix_memalign(void **block, size_t alignment, size_t size)
{
    size_t slack = LESSER(LEAST_SLACK + size, MOST_SLACK);
    bool is_drivers = this_thread && this_thread->nesting.in_runtime && size + slack > size;
    return offtrace_real_posix_memalign(block, alignment, is_drivers ? size + slack : size);
}
