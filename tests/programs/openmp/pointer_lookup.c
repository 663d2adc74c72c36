// A recorder must get right: a pointer used without a map has size 0. Inside a
// mapped block it becomes a device address, and a null one stays null. The
// base of the block lies before what is mapped.
#include "check.h"

int main(void) {
  int *a = random_array(N), *middle = a + N / 2, *none = NULL, out[16];
#pragma omp target data map(to : a[N / 4:N / 2])
#pragma omp target map(from : out)
  for (int i = 0; i < 16; i++)
    out[i] = none ? 0 : middle[i] + middle[-i];
  CHECK_EACH(16, out[i] == middle[i] + middle[-i]);
  free(a);
}
