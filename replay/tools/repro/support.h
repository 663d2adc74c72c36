/* Loads the recorded data and compares results. Nothing here touches a device. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Rows of host memory, in bytes. The data files hold the rows without the gaps between them. */
typedef struct {
    size_t width, rows, row_pitch, slices, slice_pitch;
} Shape;

#define BYTES(size) ((Shape){size, 1, 0, 1, 0})
#define ROWS(...) ((Shape){__VA_ARGS__})

typedef enum {
    UNTYPED, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
} Type;

extern char *inputs, *expected; /* inputs.bin and expected.bin */

/* RTOL and ATOL in the environment overrule the tolerance. */
void start(size_t input_bytes, size_t expected_bytes, double rtol, double atol);

/* Kernels on a CPU inherit these. The sizes are for this thread and for new ones; neither shrinks. */
void allow_stacks(uint64_t own, uint64_t of_threads);
void set_float_mode(uint64_t mode);

/* Runs the calls of one recorded process. With `alone`, in a process of its own. */
void run(void (*calls)(void), int alone);

/* Prints the verdict, and gives the exit status. With a `caveat`, it is never a pass. */
int verdict(const char *caveat);

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

/* The contents are followed by a NUL. */
char *read_file(const char *name);
size_t size_of_file(const char *name);

/* Zeroed memory that starts this far into a page, as the program's did. */
char *room(size_t size, size_t page_offset);

void load(char *to, const char *from, Shape shape);
char *copy_of(const char *from, Shape shape, size_t size, size_t page_offset);

/* So that what was there before cannot pass for a result. */
void scramble(char *memory, Shape shape);

void compare(const char *what, const char *found, const char *wanted, Shape shape, Type type);

/* The next result comes from sums whose order is not fixed. If it differs by at most this share of
 * its largest value, the verdict is INCOMPLETE and not FAIL. */
void allow_rounding(double share);

/* The rows without their gaps, and with `wanted` in the bytes that are left out. Free it. */
char *compared_bytes(const char *found, const char *wanted, Shape shape);

size_t differing_results(void);

/* The next load or comparison passes over these of its bytes. */
void leave_out(size_t from, size_t to);
void leave_out_all(const size_t (*bounds)[2], size_t count);

/* Data may hold pointers. Those into this recorded range now stand for the live one. */
void relocate(uint64_t recorded, size_t size, const void *live);
void stop_relocating(uint64_t recorded);

#endif
