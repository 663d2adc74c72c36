// A recorder must get right: LLVM's own replay launch. Its arguments are device
// addresses or plain values, each with an offset, and nothing tells them apart.
#include "runtime.h"

int __tgt_target_kernel_replay(location_t *, int64_t, void *, void *, int64_t,
                               void **, ptrdiff_t *, int32_t, TEAMS, uint64_t);

KERNEL(scale_half, void *environment, int *a, intptr_t scale) {
  (void)environment;
  for (int i = 0; i < N / 2; i++)
    a[i] *= scale;
}

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[N], out[N], *block = omp_target_alloc(sizeof in, dev);
  intptr_t scale = random_int();
  char memory[16] = {0}; // unused, but the runtime complains about none
  void *args[] = {block, (void *)scale};
  ptrdiff_t offsets[] = {sizeof in / 2, 0};
  fill(in, N);

  CHECK(omp_target_memcpy(block, in, sizeof in, 0, 0, dev, host) == 0);
  CHECK(__tgt_target_kernel_replay(NULL, dev, KEY(scale_half), memory,
                                   sizeof memory, args, offsets, 2, 1, 1, 0) == 0);
  CHECK(omp_target_memcpy(out, block, sizeof out, 0, 0, host, dev) == 0);
  CHECK_EACH(N, out[i] == (i < N / 2 ? 1 : scale) * in[i]);
  omp_target_free(block, dev);
}
