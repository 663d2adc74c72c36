"""The words that a worker keeps in shared memory, where its parent finds them after a crash."""

# BEATS counts steps within one call. GATED is set once a command waits for something that only a
# later call gives: a driver may then spin without making progress.
CURRENT_CALL, BEATS, GATED, CALLS, LAUNCHES, CHECKS, BYTES_CHECKED, HEARTBEAT_WORDS = range(8)
STARTING = -1  # the current call, before the first one
