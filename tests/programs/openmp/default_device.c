// A recorder must get right: device -1 means the default device, which changes
// without a call into the offload library.
// Environment: OMP_DEFAULT_DEVICE=1
#include "check.h"

int main(void) {
  int first = omp_get_default_device(), a[N], on_first[N], on_other[N];
  int other = (first + 1) % omp_get_num_devices();
  CHECK(other != first);
  fill_both(a, on_first, N);
#pragma omp target enter data map(to : a)

  omp_set_default_device(other);
  fill_both(a, on_other, N);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == 3 * on_other[i]);

#pragma omp target exit data map(from : a) device(first)
  CHECK_EACH(N, a[i] == on_first[i]);
}
