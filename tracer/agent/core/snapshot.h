/* Describes what is older than the recording, as the calls that would make it.
 *
 * A synthetic call is the ordinary wrapper around a function that does nothing but return the
 * object which exists already. So it has the notes that the program's own call would have had.
 * The generated `synthetic_NAME(t, result, arguments...)` makes one, in a rule that the table
 * names as `introduce`, `prepare` or `conclude`.
 */
#pragma once

/* snapshot.c */
uintptr_t pretend(void);
void begin_synthetic(Thread *t, uintptr_t result);
void end_synthetic(Thread *t);

static inline bool is_synthetic(const Thread *t) { return t->standing_flags & SYNTHETIC; }

/* Keeps other threads from using what is half described. Calls may be nested. */
void begin_snapshot(void);
void end_snapshot(void);

/* The call that is being prepared cannot be replayed without this, and may change any memory. */
void lacks(Thread *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Writes the "missing" note if `lacks` was called, and says whether it was. */
bool put_missing(Thread *t);

/* After such a call, memory is saved anew over what the replay has computed. So from then on
 * each launch's results are read back at once, or they might never be checked. */
extern Session *lacked_in;
static inline bool checks_every_launch(const Thread *t) { return unlikely(t->session == lacked_in); }

/* Device memory is in the trace if it was saved or made in the current epoch. */
extern uint64_t contents_epoch;
static inline void expire_contents(void) { NEXT(contents_epoch); }
