/* Writes state from before the recording began as the calls that would create it.
 *
 * A synthetic call is the ordinary wrapper around a function that does nothing but return the
 * object which exists already. So it has the notes that the program's own call would have had.
 * The generated `synthetic_NAME(t, result, arguments...)` makes one, in a rule that the table
 * names as `snapshot_handle`, `prepare` or `conclude`.
 */
#pragma once

/* snapshot.c */
uintptr_t return_synthetic_result(void);
void begin_synthetic(Thread *t, uintptr_t result);
void end_synthetic(Thread *t);

static inline bool is_synthetic(const Thread *t) { return unlikely(t->standing_flags & SYNTHETIC); }

/* Between these two, the recorder waits before it ends the recording. `begin_snapshot` does this too. */
static inline Session *announce_snapshot(void)
{
    Session *s = session;
    NEXT(s->open_snapshots);
    return s;
}

static inline void withdraw_snapshot(Session *s) { __atomic_sub_fetch(&s->open_snapshots, 1, __ATOMIC_RELAXED); }

/* Keeps other threads from using a half-written snapshot. Calls may be nested. */
void begin_snapshot(void);
void end_snapshot(void);

/* Names state that the current call needs and that cannot be recovered. Replay skips the call. */
void mark_missing(Thread *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Writes the "missing" note if `mark_missing` was called, and says whether it was. */
bool put_missing(Thread *t);

/* A skipped call may have changed any memory, so contents are saved again, over what the replay has
 * computed. From then on each launch's results are read back at once, or they might go unchecked. */
extern uint64_t missing_in;
static inline bool checks_every_launch(const Thread *t) { return unlikely(t->segment == missing_in); }

/* Device memory is in the trace if it was saved or made in the current epoch. */
extern uint64_t contents_epoch;
static inline void expire_contents(void) { NEXT(contents_epoch); }
