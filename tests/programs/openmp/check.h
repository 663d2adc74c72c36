// Shared by the OpenMP test programs. Inputs differ in every run, so a replay
// cannot pass on values left in the image or in an earlier trace.
#pragma once
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define CHECK(condition)                                                       \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);  \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

// Checks a condition on i for every i below count.
#define CHECK_EACH(count, condition)                                           \
  for (int i = 0; i < (count); i++)                                            \
  CHECK(condition)

enum { N = 256 };

// From 1 to 10000: never zero, and small enough to multiply without overflow.
static inline int random_int(void) {
  unsigned bits;
  CHECK(getrandom(&bits, sizeof bits, 0) == sizeof bits);
  return 1 + bits % 10000;
}

static inline void fill(int *values, int count) {
  for (int i = 0; i < count; i++)
    values[i] = random_int();
}

// Also keeps a copy, for arrays that a kernel overwrites.
static inline void fill_both(int *values, int *copy, int count) {
  fill(values, count);
  memcpy(copy, values, count * sizeof *values);
}

static inline int *random_array(int count) {
  int *values = (int *)malloc(count * sizeof *values);
  CHECK(values);
  fill(values, count);
  return values;
}
