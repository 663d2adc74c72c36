// A recorder must get right: the call that libomp 22 makes at its waits. An
// older libomp never makes it, so this program does.
#include "runtime.h"

void __tgt_target_sync(location_t *, int32_t, void *, void *);

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  __tgt_target_sync(NULL, 0, NULL, NULL);
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
