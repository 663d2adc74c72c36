// A recorder must get right: a launch with more blocks than it keeps in a short list.
#include "../runtime.h"

enum { BLOCKS = 16, ITEMS = 2 * BLOCKS, LENGTH = N / BLOCKS };

int __tgt_target(int64_t, void *, MAPS);

KERNEL(triple, int *last) {
  for (int i = 0; i < LENGTH; i++)
    last[i] *= 3;
}

int main(void) {
  int a[N], old[N];
  void *starts[ITEMS];
  int64_t sizes[ITEMS], types[ITEMS];
  fill_both(a, old, N);
  for (int i = 0; i < ITEMS; i++) { // each block twice
    starts[i] = a + i % BLOCKS * LENGTH;
    sizes[i] = LENGTH * sizeof *a;
    types[i] = TO | FROM | (i == BLOCKS - 1 ? PARAM : 0);
  }
  CHECK(!__tgt_target(DEFAULT_DEVICE, KEY(triple), ITEMS, starts, starts, sizes, types));
  CHECK_EACH(N, a[i] == (i < N - LENGTH ? 1 : 3) * old[i]);
}
