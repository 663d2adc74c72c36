/* Counts launches, and opens and closes the window of a recording that begins in mid-run. */
#pragma once

typedef enum {
    UNCOUNTED,
    COUNTED,
    LAST_OF_WINDOW, /* recorded even if no other call is, and its results are read back */
} LaunchCount;

/* window.c. `kernel` may be NULL unless `selects_kernels`. */
LaunchCount count_launch(const char *kernel);
/* For a call with several selected launches. It is recorded whole if any lies in the window. */
LaunchCount count_launches(uint64_t count);
bool is_selected_kernel(const char *kernel);
void end_counted_launch(LaunchCount counted, bool failed);

static inline bool counts_launches(void)
{
    check_for_invitation();
    return unlikely(session->armed);
}

/* With `--kernel`, each window is one launch, and none of the program's other calls is recorded. */
static inline bool selects_kernels(void) { return session->kernel_glob[0]; }
