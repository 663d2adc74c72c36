// A recorder must get right: an asynchronous copy returns before its data
// moves, then reappears as the blocking call on another thread. It counts once.
// Environment: LIBOMP_NUM_HIDDEN_HELPER_THREADS=2
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[N], out[N], *block = omp_target_alloc(sizeof in, dev);
  fill(in, N);

  CHECK(!omp_target_memcpy_async(block, in, sizeof in, 0, 0, dev, host, 0, NULL));
#pragma omp taskwait
#pragma omp target is_device_ptr(block)
  for (int i = 0; i < N; i++)
    block[i] *= 3;
  CHECK(!omp_target_memcpy_async(out, block, sizeof out, 0, 0, host, dev, 0, NULL));
#pragma omp taskwait

  CHECK_EACH(N, out[i] == 3 * in[i]);
  omp_target_free(block, dev);
}
