// A recorder must get right: a freed device address is handed out again, for a
// map or for an allocation, and then stands for the new block.
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[N], out[N];
  for (int round = 0; round < 8; round++) {
    int count = N - round % 3 * 16;
    int *block = omp_target_alloc(count * sizeof(int), dev);
    fill(in, count);
#pragma omp target is_device_ptr(block) map(to : in[0:count])
    for (int i = 0; i < count; i++)
      block[i] = 3 * in[i];
    CHECK(!omp_target_memcpy(out, block, count * sizeof(int), 0, 0, host, dev));
    CHECK_EACH(count, out[i] == 3 * in[i]);
    omp_target_free(block, dev);
  }
}
