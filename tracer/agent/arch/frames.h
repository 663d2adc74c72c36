/* Chooses the processor's part of unwinding. */
#pragma once

typedef struct {
    uintptr_t address, value;
} StackWord;

/* Its value is 0 if it cannot be read. */
static inline StackWord read_word(Thread *t, uintptr_t address)
{
    StackWord word = {address, 0};
    if (readable(t, (void *)address, sizeof word.value))
        memcpy(&word.value, (void *)address, sizeof word.value);
    return word;
}

#if defined(__x86_64__)
#include "x86_64_frames.h"
#endif
