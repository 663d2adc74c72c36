/* `--stop-on`: ends the recording when a call fails, or a NaN comes back. The program runs on. */
#pragma once

/* Generated: whether this failure only tells the program that something is not there, or not done. */
bool is_probe(unsigned function, int32_t status);

/* stopping.c. Both are for an open record. */
void saw_failure(Thread *t, unsigned function, int32_t status);
/* Bytes that have come from a device: to the program, or `to_snapshot`. */
void look_for_nan(Thread *t, const void *data, size_t size, bool to_snapshot);

static inline bool stops_on(const Thread *t, unsigned cause) { return unlikely(t->session->stop_on & cause); }
