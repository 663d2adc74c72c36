// A recorder must get right: one host array has a separate copy, with different
// contents, on every device.
#include "check.h"

int main(void) {
  int devices = omp_get_num_devices(), a[N];
  CHECK(devices > 0);
  int old[devices][N];
  for (int d = 0; d < devices; d++) {
    fill_both(a, old[d], N);
#pragma omp target enter data map(to : a) device(d)
  }
  for (int d = 0; d < devices; d++) {
#pragma omp target device(d)
    for (int i = 0; i < N; i++)
      a[i] *= d + 2;
  }
  for (int d = 0; d < devices; d++) {
#pragma omp target exit data map(from : a) device(d)
    CHECK_EACH(N, a[i] == (d + 2) * old[d][i]);
  }
}
