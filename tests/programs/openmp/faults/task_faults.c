// task_faults [fixed]: races around `nowait` directives, or their mended twins.
#include "../check.h"

static int fixed;

static void no_depend(int *x, int *y) {
  int *awaited = fixed ? x : y;
#pragma omp target data map(x[0 : N], y[0 : N])
  {
#pragma omp target nowait depend(out : x[0])
    x[3] += 7;
#pragma omp target nowait depend(in : awaited[0])
    y[0] = x[3];
#pragma omp taskwait
  }
}

// In a lucky run, each maps x by itself.
static void no_region(int *x, int *y) {
#pragma omp target nowait map(x[0 : N])
  x[3] += 7;
  if (fixed) {
#pragma omp taskwait
  }
#pragma omp target map(to : x[ : N]) map(y[0 : N])
  y[0] = x[3];
#pragma omp taskwait
}

static void early_exit(int *x, int *y) {
  int *awaited = fixed ? x : y;
#pragma omp target enter data map(to : x[0 : N])
#pragma omp target nowait depend(out : x[0])
  x[3] += 7;
#pragma omp target exit data map(from : x[0 : N]) depend(in : awaited[0])
#pragma omp taskwait
}

// The order comes from a host task between the two, and from a barrier.
static void through_host(int *x, int *y) {
  int *awaited = fixed ? y : y + 1;
#pragma omp target data map(x[0 : N])
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp target nowait depend(out : x[0])
    x[3] += 7;
#pragma omp task depend(in : x[0]) depend(out : y[0])
    y[0] = 0;
#pragma omp target nowait depend(in : awaited[0])
    x[3] ^= 1;
  }
}

// Correct in both twins.
static void other_bytes(int *x, int *y) {
#pragma omp taskgroup
  for (int half = 0; half < 2; half++) {
#pragma omp target nowait map(x[0 : N]) map(to : y[0 : N])
    for (int i = 0; i < N / 2; i++)
      x[half * N / 2 + i] += y[i];
  }
  x[0] = y[0] = 0;
}

static void reused_input(int *x, int *y) {
#pragma omp target nowait map(to : x[0 : N]) map(y[0 : N]) depend(out : y[0])
  y[0] = x[3];
  if (fixed) {
#pragma omp taskwait depend(in : y[0])
  }
  x[3] = 0;
#pragma omp taskwait
}

static void never_awaited(int *x, int *y) {
#pragma omp target nowait map(y[0 : N])
  y[0]++;
  if (fixed) {
#pragma omp taskwait
  }
}

int main(int argc, char **argv) {
  void (*cases[])(int *, int *) = {no_depend,   no_region,    early_exit,   through_host,
                                   other_bytes, reused_input, never_awaited};
  fixed = argc > 1;
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    cases[i](random_array(N), random_array(N));
}
