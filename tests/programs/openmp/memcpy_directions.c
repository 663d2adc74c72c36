// A recorder must get right: copies in every direction, with offsets on both
// sides: host to device, between two devices, device to host and host to host.
#include "check.h"

int main(void) {
  int host = omp_get_initial_device(), last = omp_get_num_devices() - 1;
  int in[N], staged[N] = {0}, out[N] = {0};
  size_t half = sizeof in / 2, step = sizeof(int);
  int *a = omp_target_alloc(sizeof in, 0);
  int *b = omp_target_alloc(sizeof in, last);
  CHECK(a && b);
  fill(in, N);

  CHECK(omp_target_memcpy(a, in, half, 2 * step, step, 0, host) == 0);
  CHECK(omp_target_memcpy(b, a, half, 3 * step, 2 * step, last, 0) == 0);
  CHECK(omp_target_memcpy(staged, b, half, 4 * step, 3 * step, host, last) == 0);
  CHECK(omp_target_memcpy(out, staged, half, 0, 4 * step, host, host) == 0);
  CHECK_EACH(N, out[i] == (i < N / 2 ? in[i + 1] : 0));
  omp_target_free(a, 0);
  omp_target_free(b, last);
}
