// A recorder must get right: "ompx_hold" has a count of its own, so the block
// outlives a "delete" and is copied back when the region ends.
#include "check.h"

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target data map(ompx_hold, tofrom : a)
  {
#pragma omp target exit data map(delete : a)
    CHECK(omp_target_is_present(a, omp_get_default_device()));
    fill(a, N);
#pragma omp target map(tofrom : a)
    for (int i = 0; i < N; i++)
      a[i] *= 3;
  }
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
