// A recorder must get right: a device address that comes from a question and is
// then used for copies into and out of a mapped block.
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int a[N], in[N], out[N / 2];
  fill(in, N);
  CHECK(!omp_get_mapped_ptr(a, dev));
#pragma omp target data map(alloc : a)
  {
    int *whole = omp_get_mapped_ptr(a, dev);
    CHECK(omp_target_memcpy(whole, in, sizeof in, 0, 0, dev, host) == 0);
#pragma omp target
    for (int i = 0; i < N; i++)
      a[i] *= 3;
    int *upper = omp_get_mapped_ptr(a + N / 2, dev);
    CHECK(omp_target_memcpy(out, upper, sizeof out, 0, 0, host, dev) == 0);
  }
  CHECK_EACH(N / 2, out[i] == 3 * in[N / 2 + i]);
}
