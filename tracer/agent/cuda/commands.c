/* What all work on a stream has in common. */
#include "rules.h"

#include <stdio.h>

bool cuda_may_capture;

static int open_captures;

static bool ask_if_capturing(void *stream)
{
    uint32_t status = 0;
    return !real_cuStreamIsCapturing(stream, &status) && status;
}

bool cuda_is_capturing(void *stream)
{
    if (!(cuda_may_capture || hooked_late) || !ask_if_capturing(stream))
        return false;
    if (!cuda_may_capture && __sync_bool_compare_and_swap(&open_captures, 0, 1)) /* older than the attach */
        hold_segment();
    return true;
}

bool cuda_has_open_capture(void)
{
    uint32_t status;
    return LOAD(open_captures)
           || (hooked_late && real_cuStreamIsCapturing(NULL, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

bool cuda_before_capture_call(void *stream)
{
    cuda_may_capture = true;
    return ask_if_capturing(stream);
}

void cuda_after_capture_call(void *stream, bool was_capturing)
{
    int change = ask_if_capturing(stream) - was_capturing;
    lock_state();
    if (open_captures + change >= 0) /* or it began before the attach */
        STORE(open_captures, open_captures + change);
    unlock_state();
    if (change)
        (change > 0 ? hold_segment : release_segment)();
}

CudaCommand cuda_begin_command(Thread *t, void *stream)
{
    t = cuda_program(t);
    /* It does not run now. Like a runtime's own call, it is neither counted nor replayed. */
    if (t && cuda_is_capturing(stream)) {
        t->flags |= INNER;
        t = NULL;
    }
    return (CudaCommand){.t = t, .stream = stream};
}

/* Only the launches that run count, as in a full recording. */
bool cuda_launch_counts(void *stream)
{
    return is_programs_call(NULL) && !is_left_out(session, FUNCTION_cuLaunchKernel) && !cuda_is_capturing(stream);
}

LaunchCount cuda_count_launches(uint64_t count)
{
    cuda_lock();
    LaunchCount counted = count_launches(count);
    /* Other threads' commands must not come between a window's last launch and its read-back. */
    if (counted != LAST_OF_WINDOW)
        cuda_unlock();
    return counted;
}

void cuda_uncertain(Thread *t, const char *why)
{
    begin_note(t, "uncertain", 1);
    key_text(t, "text", why);
}

void cuda_wait_for_value(Thread *t, void *stream)
{
    cuda_host_memory_may_always_change();
    if (cuda_begin_command(t, stream).t)
        cuda_uncertain(t, "a stream waits for a value in memory, and a replay does not");
}

static bool is_hooked(const void *address)
{
    for (unsigned function = 0; function < FUNCTION_COUNT; function++)
        for (int slot = 0; slot < SLOTS; slot++)
            if (slots[function][slot].target == address)
                return true;
    return false;
}

/* The driver hands out its exports, which are hooked. Any other is newer than the table. */
void cuda_check_entry_point(Thread *t, const char *symbol, void **address)
{
    if (!address || !*address || is_hooked(*address))
        return;
    char name[128];
    /* Not the bare name, which the table may have with other parameters. */
    snprintf(name, sizeof name, "%s (a new version)", symbol);
    *address = wrap_by_address(t, name, *address, false);
}
