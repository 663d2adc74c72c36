/* The runtime asks itself for the number of devices several times in each call. Records of those
 * questions would outnumber the program's, so the call around them only says how many there were. */
#pragma once

extern __thread unsigned tally __attribute__((tls_model("initial-exec"))); /* runtime.c */

static inline bool tally_device_count(void)
{
    const Thread *t = this_thread;
    if (!t || !(t->nesting.in_runtime || t->writing))
        return false;
    tally += !t->writing; /* otherwise a rule caused it, and not the program */
    return true;
}

static inline void note_tally(Thread *t)
{
    if (!tally || t->nesting.in_runtime)
        return;
    begin_note(t, "tally", 1);
    key_uint(t, "calls", tally);
    tally = 0;
}
