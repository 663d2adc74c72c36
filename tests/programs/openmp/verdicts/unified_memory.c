// A recorder must get right: under unified shared memory a kernel uses host
// memory that no call names. A replay without that memory must not match.
#include "../check.h"

#pragma omp requires unified_shared_memory

int main(void) {
  int *a = random_array(N), out[N];
#pragma omp target map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = 3 * a[i];
  CHECK_EACH(N, out[i] == 3 * a[i]);
  free(a);
}
