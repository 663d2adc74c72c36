// A recorder must get right: "present" aborts unless the data is mapped, so a
// replay must place these sections inside the block that was mapped earlier.
#include "check.h"

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target enter data map(to : a)
#pragma omp target map(present, alloc : a[16:32])
  for (int i = 16; i < 48; i++)
    a[i] *= 3;
#pragma omp target update from(present : a[16:16])
  CHECK_EACH(N, a[i] == (i >= 16 && i < 32 ? 3 : 1) * old[i]);
#pragma omp target exit data map(present, from : a)
  CHECK_EACH(N, a[i] == (i >= 16 && i < 48 ? 3 : 1) * old[i]);
}
