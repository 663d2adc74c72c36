// A recorder must get right: blocks from LLVM's three allocators are device
// addresses too, and each goes back through its own routine.
#include "check.h"

void *llvm_omp_target_alloc_device(size_t, int);
void *llvm_omp_target_alloc_host(size_t, int);
void *llvm_omp_target_alloc_shared(size_t, int);
void llvm_omp_target_free_device(void *, int);
void llvm_omp_target_free_host(void *, int);
void llvm_omp_target_free_shared(void *, int);

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[N], out[N];
  int *pinned = llvm_omp_target_alloc_host(sizeof in, dev);
  int *local = llvm_omp_target_alloc_device(sizeof in, dev);
  int *shared = llvm_omp_target_alloc_shared(sizeof in, dev);
  CHECK(pinned && local && shared);
  fill(in, N);

  CHECK(omp_target_memcpy(pinned, in, sizeof in, 0, 0, dev, host) == 0);
#pragma omp target is_device_ptr(pinned, local)
  for (int i = 0; i < N; i++)
    local[i] = 3 * pinned[i];
#pragma omp target is_device_ptr(local, shared)
  for (int i = 0; i < N; i++)
    shared[i] = local[i] + 1;
  CHECK(omp_target_memcpy(out, shared, sizeof out, 0, 0, host, dev) == 0);
  CHECK_EACH(N, out[i] == 3 * in[i] + 1);

  llvm_omp_target_free_host(pinned, dev);
  llvm_omp_target_free_device(local, dev);
  llvm_omp_target_free_shared(shared, dev);
}
