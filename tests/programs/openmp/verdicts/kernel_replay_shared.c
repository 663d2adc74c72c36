// A recorder must get right: shared memory that a launch without maps is given.
#include "../runtime.h"

int __tgt_target_kernel_replay(location_t *, int64_t, void *, void *, int64_t,
                               void **, ptrdiff_t *, int32_t, TEAMS, uint64_t);
void *llvm_omp_target_alloc_shared(size_t, int);

KERNEL(triple, void *environment, int *a) {
  (void)environment;
  for (int i = 0; i < N; i++)
    a[i] *= 3;
}

int main(void) {
  int old[N], *a = llvm_omp_target_alloc_shared(sizeof old, 0);
  char memory[16] = {0};
  fill_both(a, old, N);
  CHECK(__tgt_target_kernel_replay(NULL, 0, KEY(triple), memory, sizeof memory,
                                   (void *[]){a}, (ptrdiff_t[]){0}, 1, 1, 1, 0) == 0);
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
