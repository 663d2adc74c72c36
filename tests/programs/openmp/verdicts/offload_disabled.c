// A recorder must get right: with offloading turned off there is no device, and
// every launch falls back to the host. That is no match.
// Environment: OMP_TARGET_OFFLOAD=DISABLED
#include "../check.h"

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target data map(to : a)
#pragma omp target
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == 3 * old[i]); // a device would have kept the result
}
