// A recorder must get right: a box copied between arrays of different shapes.
// Only its rows are read and written, and the call nests inside itself.
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[4][8][8], out[3][5][6] = {0};
  size_t box[] = {2, 3, 4}, origin[] = {0, 0, 0};
  size_t in_shape[] = {4, 8, 8}, in_at[] = {1, 2, 3};
  size_t out_shape[] = {3, 5, 6}, out_at[] = {1, 1, 2};
  fill((int *)in, sizeof in / sizeof(int));
  int *packed = omp_target_alloc(2 * 3 * 4 * sizeof(int), dev);

  // Without buffers the call only asks how many dimensions it supports.
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL,
                               dev, host) >= 3);
  CHECK(omp_target_memcpy_rect(packed, in, sizeof(int), 3, box, origin, in_at,
                               box, in_shape, dev, host) == 0);
  CHECK(omp_target_memcpy_rect(out, packed, sizeof(int), 3, box, out_at, origin,
                               out_shape, box, host, dev) == 0);
  for (int z = 0; z < 3; z++)
    for (int y = 0; y < 5; y++)
      CHECK_EACH(6, out[z][y][i] == (z >= 1 && y >= 1 && y < 4 && i >= 2
                                         ? in[z][y + 1][i + 1]
                                         : 0));
  omp_target_free(packed, dev);
}
