/* Checks whether the fault of a reduced trace is still there. */
#ifndef FAULT_H
#define FAULT_H

#include "support.h"

/* Only child processes return, one after another: one for each run, or as many as RUNS says.
 * The first that fails or crashes ends the program with FAIL. */
void watch_for(const char *fault, int runs);

/* Gives the exit status of one run. With a `caveat`, the program never passes. */
int end_of_run(const char *caveat);

/* The rest of the run must end in this time, or in TIMEOUT seconds. */
void limit_time(unsigned seconds);

/* An element is not finite if all bits of `exponent` are set. Those that are left out may be. */
void expect_finite(const char *what, const char *found, Shape shape, size_t width, uint64_t exponent);

/* For memory that no result may depend on. It is the same in the first two runs only. */
extern unsigned char filling;

/* A result must be as in the first run. With `may_be_unwritten`, it may hold the filling. */
void expect_as_before(const char *what, const char *found, Shape shape, const char *suspect,
                      int may_be_unwritten);

/* Only offtrace can tell whether this rule is broken. So the program starts again under
 * `offtrace sanitize`, and returns from here only there. */
void watch_under_sanitize(const char *fault, const char *rule);

#endif
