// A recorder must get right: an asynchronous rectangular copy, which reappears
// as the blocking call on another thread.
// Environment: LIBOMP_NUM_HIDDEN_HELPER_THREADS=2
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[16][16], out[4][8];
  size_t box[] = {4, 8}, origin[] = {0, 0}, shape[] = {16, 16}, at[] = {2, 5};
  int *packed = omp_target_alloc(sizeof out, dev);
  fill((int *)in, 16 * 16);

  CHECK(!omp_target_memcpy_rect_async(packed, in, sizeof(int), 2, box, origin,
                                      at, box, shape, dev, host, 0, NULL));
#pragma omp taskwait
  CHECK(!omp_target_memcpy_rect_async(out, packed, sizeof(int), 2, box, origin,
                                      origin, box, box, host, dev, 0, NULL));
#pragma omp taskwait
  for (int y = 0; y < 4; y++)
    CHECK_EACH(8, out[y][i] == in[y + 2][i + 5]);
  omp_target_free(packed, dev);
}
