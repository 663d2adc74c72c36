// A recorder must get right: a launch that the runtime declines, so that the
// program runs the region itself. A replay has nothing to run and must say so.
// Environment: OMP_TARGET_OFFLOAD=DEFAULT
#include "../check.h"

int main(void) {
  int a[N], old[N], on_host = 0;
  fill_both(a, old, N);
#pragma omp target map(tofrom : a, on_host) device(omp_get_initial_device())
  {
    for (int i = 0; i < N; i++)
      a[i] *= 3;
    on_host = omp_is_initial_device();
  }
  CHECK(on_host);
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
