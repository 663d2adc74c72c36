// A recorder must get right: a CUDA-style launch, with dim3 passed by value and
// a parameter block in place of maps. The host plugin hands such a kernel no
// parameters, so it works on a global.
#include "runtime.h"

typedef struct {
  unsigned x, y, z;
} dim3;

typedef struct {
  size_t size;
  void *data, **pointers;
} parameters_t;

unsigned __llvmPushCallConfiguration(dim3, dim3, size_t, void *);
unsigned __llvmPopCallConfiguration(dim3 *, dim3 *, size_t *, void **);
unsigned llvmLaunchKernel(const void *, dim3, dim3, void *, size_t, void *);

#pragma omp begin declare target
int a[N];
#pragma omp end declare target

KERNEL(triple, void) {
  for (int i = 0; i < N; i++)
    a[i] *= 3;
}

int main(void) {
  int old[N];
  dim3 grid, block;
  size_t shared;
  void *stream;
  parameters_t none = {0};
  fill_both(a, old, N);
#pragma omp target update to(a) device(0)

  CHECK(!__llvmPushCallConfiguration((dim3){2, 3, 4}, (dim3){5, 6, 7}, 0, NULL));
  CHECK(!__llvmPopCallConfiguration(&grid, &block, &shared, &stream));
  CHECK(grid.z == 4 && block.x == 5);
  CHECK(!llvmLaunchKernel(KEY(triple), grid, block, &none, shared, stream));

#pragma omp target update from(a) device(0)
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
