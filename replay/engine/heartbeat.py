"""The words that a worker keeps in shared memory, where its parent finds them after a crash."""

(
    CURRENT_CALL,
    BEATS,  # steps within one call
    GATED,  # a command waits for something that only a later call gives, so a driver may spin
    CALLS,
    IDLE_CALLS,  # left out undecoded; another thread may count these
    LAUNCHES,
    CHECKS,
    BYTES_CHECKED,
    BYTES_NOT_COMPARED,  # of read-backs, since nobody wrote them
    RESULTS,  # comparisons of memory that a kernel could write
    HEARTBEAT_WORDS,
) = range(11)
STARTING = -1  # the current call, before the first one
