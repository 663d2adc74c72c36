// Under unified shared memory, a kernel uses host memory that no pointer leads to.
// A replay without that memory must not match.
#include "../check.h"
#include <stdint.h>

#pragma omp requires unified_shared_memory

int main(void) {
  int *a = random_array(N), out[N];
  volatile uintptr_t hidden = ~(uintptr_t)a;
  uintptr_t disguised = hidden;
#pragma omp target map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = 3 * ((int *)~disguised)[i];
  CHECK_EACH(N, out[i] == 3 * a[i]);
  free(a);
}
