// A recorder must get right: each thread has its own default device, and the
// threads work on neighbouring slices of one array at the same time.
#include "check.h"

enum { SLICES = 4, SLICE = N / SLICES };

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp parallel for num_threads(2)
  for (int s = 0; s < SLICES; s++) {
    int *slice = a + s * SLICE;
    omp_set_default_device(s % omp_get_num_devices());
#pragma omp target enter data map(to : slice[0:SLICE])
#pragma omp target
    for (int i = 0; i < SLICE; i++)
      slice[i] *= s + 2;
  }
  for (int s = 0; s < SLICES; s++) {
    int device = s % omp_get_num_devices();
#pragma omp target exit data map(from : a[s * SLICE:SLICE]) device(device)
  }
  CHECK_EACH(N, a[i] == (i / SLICE + 2) * old[i]);
}
