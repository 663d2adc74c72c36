// A recorder must get right: "delete" drops a block whatever its count. After
// it, updates and unmaps do nothing and the next map copies afresh.
#include "check.h"

int main(void) {
  int a[N], old[N];
  fill(a, N);
#pragma omp target enter data map(to : a)
#pragma omp target enter data map(to : a)
#pragma omp target exit data map(delete : a)
  CHECK(!omp_target_is_present(a, omp_get_default_device()));

  fill_both(a, old, N);
#pragma omp target update from(a)
#pragma omp target exit data map(from : a)
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
