// A recorder must get right: device memory that no recorded call made, as from
// cudaMalloc. Works on the host plugin only, where malloc's will do.
#include "../check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int *foreign = random_array(N), out[N], ran = 0;
#pragma omp target map(tofrom : ran)
  ran = 1;
  CHECK(!omp_target_memcpy(out, foreign, sizeof out, 0, 0, host, dev));
  CHECK_EACH(N, ran && out[i] == foreign[i]);
}
