// A recorder must get right: an asynchronous copy waits for its depend object,
// so its source holds the input only later, when the blocking form runs.
// Environment: LIBOMP_NUM_HIDDEN_HELPER_THREADS=2
#include "check.h"
#include <unistd.h>

static int in[N], out[N];

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int *block = omp_target_alloc(sizeof in, dev);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : in)

#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : in)
    {
      usleep(20000);
      fill(in, N);
    }
    CHECK(!omp_target_memcpy_async(block, in, sizeof in, 0, 0, dev, host, 1,
                                   &order));
    CHECK(!omp_target_memcpy_async(out, block, sizeof out, 0, 0, host, dev, 1,
                                   &order));
#pragma omp taskwait
  }
#pragma omp depobj(order) destroy
  CHECK_EACH(N, in[i] && out[i] == in[i]);
  omp_target_free(block, dev);
}
