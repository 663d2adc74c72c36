// A recorder must get right: the host writes and reads shared memory with no
// call. The write is either captured or named as the cause of the difference.
#include "../check.h"

void *llvm_omp_target_alloc_shared(size_t, int);
void llvm_omp_target_free_shared(void *, int);

int main(void) {
  int dev = omp_get_default_device(), old[N], out[N];
  int *shared = llvm_omp_target_alloc_shared(sizeof old, dev);
  CHECK(shared);
  fill_both(shared, old, N);
#pragma omp target is_device_ptr(shared) map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = shared[i] *= 3;
  CHECK_EACH(N, out[i] == 3 * old[i] && shared[i] == out[i]);

  // A kernel reaches it through two stored pointers.
  struct {
    int **link;
  } view = {llvm_omp_target_alloc_shared(sizeof shared, dev)};
  *view.link = shared;
  fill_both(shared, old, N);
#pragma omp target firstprivate(view) map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = (*view.link)[i] += 7;
  CHECK_EACH(N, out[i] == old[i] + 7 && shared[i] == out[i]);

  // A copy names it by the device's number.
  fill(shared, N);
  int host = omp_get_initial_device();
  CHECK(omp_target_memcpy(out, shared, sizeof out, 0, 0, host, dev) == 0);
  CHECK_EACH(N, out[i] == shared[i]);
  llvm_omp_target_free_shared(view.link, dev);
  llvm_omp_target_free_shared(shared, dev);
}
