// A recorder must get right: without helper threads, an asynchronous copy runs
// inside the call that asks for it. It still counts as the program's.
// Environment: LIBOMP_USE_HIDDEN_HELPER_TASK=0
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[N], out[N], *block = omp_target_alloc(sizeof in, dev);
  fill(in, N);
  CHECK(!omp_target_memcpy_async(block, in, sizeof in, 0, 0, dev, host, 0, NULL));
#pragma omp taskwait
  CHECK(!omp_target_memcpy_async(out, block, sizeof out, 0, 0, host, dev, 0, NULL));
#pragma omp taskwait
  CHECK_EACH(N, out[i] == in[i]);
  omp_target_free(block, dev);
}
