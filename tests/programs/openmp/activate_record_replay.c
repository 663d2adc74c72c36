// A recorder must get right: the program turns on LLVM's own recorder, which a
// replay must leave off. It comes last so that LLVM has no launch to write out.
#include "runtime.h"
#include <stdbool.h>

int __tgt_activate_record_replay(int64_t, uint64_t, void *, bool, bool,
                                 uint64_t *);

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == 3 * old[i]);

  // The host plugin warns that it cannot record.
  uint64_t offset = 0;
  QUIETLY(__tgt_activate_record_replay(0, 1 << 20, NULL, true, false, &offset));
}
