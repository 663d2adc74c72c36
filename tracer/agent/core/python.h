/* Reads this thread's Python frames. It needs no GIL: they cannot change during the native call. */
#pragma once
#include <stdio.h>

typedef struct {
    const uint8_t *frame;  /* NULL at the end */
    const uint8_t *cframe; /* of Python 3.11 */
} PythonCursor;

PythonCursor innermost_python_frame(Thread *t);
uint64_t hash_python_frames(PythonCursor cursor, uint64_t hash);
/* Writes the frames of each interpreter loop whose native frame lies below this stack address. */
void write_python_frames(FILE *out, PythonCursor *cursor, uintptr_t below, unsigned *budget);
void forget_python_in(uintptr_t start, size_t size);
