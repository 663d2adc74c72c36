// A recorder must get right: pinning takes a host address, which must move with
// the maps of the same array.
#include "check.h"

void *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_unlock_mem(void *, int);

int main(void) {
  int dev = omp_get_default_device(), a[N], old[N];
  fill_both(a, old, N);
  CHECK(llvm_omp_target_lock_mem(a, sizeof a, dev));
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  llvm_omp_target_unlock_mem(a, dev);
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
