// A recorder must get right: the poll for unfinished work. The host plugin
// finishes everything at once and so is never polled; this program polls with
// a zeroed handle, which the runtime reads as an empty queue and then frees.
#include "check.h"

void __tgt_target_nowait_query(void **);

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == 3 * old[i]);

  void *handle = calloc(1, 4096);
  __tgt_target_nowait_query(&handle);
  CHECK(!handle);
}
