// A recorder must get right: a box of more than three dimensions, and a copy
// that the runtime refuses.
#include "runtime.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[4][4][4][4], out[2][2][2][2], *packed = omp_target_alloc(sizeof out, dev);
  size_t box[] = {2, 2, 2, 2}, shape[] = {4, 4, 4, 4}, at[] = {1, 2, 0, 1}, origin[4] = {0};
  fill((int *)in, N);
  CHECK(!omp_target_memcpy_rect(packed, in, sizeof(int), 4, box, origin, at, box,
                                shape, dev, host));
  QUIETLY(CHECK(omp_target_memcpy(NULL, in, sizeof out, 0, 0, dev, host)));
  CHECK(!omp_target_memcpy(out, packed, sizeof out, 0, 0, host, dev));
  CHECK_EACH(16, ((int *)out)[i] ==
                     in[i / 8 + 1][i / 4 % 2 + 2][i / 2 % 2][i % 2 + 1]);
  omp_target_free(packed, dev);
}
