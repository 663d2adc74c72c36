/* Counts launches, and opens and closes the window of a recording that begins in mid-run. */
#pragma once

typedef enum {
    UNCOUNTED,
    COUNTED,
    LAST_OF_WINDOW, /* recorded even if no other call is, and its results are read back */
} Turn;

/* window.c. `kernel` may be NULL unless `selects_kernels`. */
Turn take_turn(const char *kernel);
void end_turn(Turn turn, bool failed);

static inline bool counts_launches(void)
{
    heed_invitation();
    return unlikely(session->armed);
}

/* Then each window is one launch, and no other call of the program's is recorded. */
static inline bool selects_kernels(void) { return session->kernel_glob[0]; }
