// A recorder must get right: fills of device memory, blocking and asynchronous.
// The allocation and copy that they make inside are not the program's calls.
// Environment: LIBOMP_NUM_HIDDEN_HELPER_THREADS=2
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int low = random_int() % 256, high = random_int() % 256;
  unsigned char out[N], *block = omp_target_alloc(N, dev);

  CHECK(omp_target_memset(block, low, N, dev) == block);
  omp_target_memset_async(block + N / 2, high, N / 2, dev, 0, NULL);
#pragma omp taskwait
  CHECK(omp_target_memcpy(out, block, N, 0, 0, host, dev) == 0);
  CHECK_EACH(N, out[i] == (i < N / 2 ? low : high));
  omp_target_free(block, dev);
}
