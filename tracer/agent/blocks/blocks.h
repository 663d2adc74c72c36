/* The loops over every record of a block. They run in offtrace, not in the traced process, and
 * without Python's lock, so several blocks are handled at once. trace/native.py is their caller. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "layout.h"

#define EXPORTED __attribute__((visibility("default")))

enum { RUN = 64 }; /* a fixed count lets the compiler use vectors */

#define EACH_ROW(count, statement)                     \
    do {                                               \
        size_t run = 0;                                \
        for (; run + RUN <= (count); run += RUN)       \
            for (size_t j = 0; j < RUN; j++) {         \
                size_t row = run + j;                  \
                statement;                             \
            }                                          \
        for (size_t row = run; row < (count); row++)   \
            statement;                                 \
    } while (0)

/* As in trace/columns.py. */
typedef struct {
    int64_t *time;
    uint32_t *lag;
    int32_t *value;
    uint16_t *function;
    uint8_t *flags, *depth;
    uint16_t *thread;
    uint32_t *size;
} Columns;
