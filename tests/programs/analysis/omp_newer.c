// A launch as a newer compiler makes it. LLVM 22 runs it, but a recorder does not know its layout.
#include "../openmp/runtime.h"

int __tgt_target_kernel(location_t *, int64_t, TEAMS, void *, kernel_args_t *);

KERNEL(add, void *environment, int *values, int *terms) { values[0] += terms[0]; }

int main(void) {
  int values[N], terms[N];
  fill(values, N), fill(terms, N);
  void *maps[] = {values, terms};
  int64_t sizes[] = {sizeof values, sizeof terms}, types[] = {TO | FROM | PARAM, TO | PARAM};
  kernel_args_t args = {99, 2, maps, maps, sizes, types, .teams = {1}, .threads = {1}};
#pragma omp target data map(to : terms)
  CHECK(__tgt_target_kernel(NULL, DEFAULT_DEVICE, 1, 1, KEY(add), &args) == 0);
}
