// A recorder must get right: a mapping made by hand, at an offset in a device
// block. Its count is infinite, so maps copy nothing until it is undone.
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int a[N], first[N], second[N], out[N];
  size_t offset = 64;
  char *block = omp_target_alloc(offset + sizeof a, dev);
  CHECK(omp_target_associate_ptr(a, block, sizeof a, offset, dev) == 0);

  fill_both(a, first, N);
#pragma omp target update to(a)
  fill_both(a, second, N);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == second[i]);

  CHECK(omp_target_disassociate_ptr(a, dev) == 0);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 5;
  CHECK(omp_target_memcpy(out, block, sizeof out, 0, offset, host, dev) == 0);
  CHECK_EACH(N, out[i] == 3 * first[i] && a[i] == 5 * second[i]);
  omp_target_free(block, dev);
}
