// A recorder must get right: use_device_ptr on a section that does not start at
// 0 gives an address that lies before its device block.
#include "check.h"

int main(void) {
  int *a = random_array(N), old[N];
  memcpy(old, a, sizeof old);
#pragma omp target data map(tofrom : a[N / 2:N / 2]) use_device_ptr(a)
#pragma omp target is_device_ptr(a)
  for (int i = N / 2; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == (i < N / 2 ? 1 : 3) * old[i]);
  free(a);
}
