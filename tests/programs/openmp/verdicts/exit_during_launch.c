// An exit that ends a block after a launch has begun, and before the runtime
// looks for it, so that the launch sends bytes that were never captured. The
// runtime calls the first item's mapper in between.
// Build flags: -pthread
#include "../runtime.h"
#include <pthread.h>

int __tgt_target_mapper(location_t *, int64_t, void *, MAPS, NAMES);

static int table[N];

KERNEL(copy_table, int *from, int *to) { memcpy(to, from, N * sizeof *to); }

static void *release_table(void *unused) {
#pragma omp target exit data map(release : table)
  return unused;
}

static void release_elsewhere(void) {
  static int runs;
  pthread_t thread;
  if (!runs++)
    CHECK(!pthread_create(&thread, NULL, release_table, NULL) && !pthread_join(thread, NULL));
}

int main(void) {
  int copy[N];
  char unused;
#pragma omp target enter data map(to : table)
  fill(table, N);
  void *starts[] = {&unused, table, copy}, *mappers[] = {release_elsewhere, NULL, NULL};
  int64_t sizes[] = {1, sizeof table, sizeof copy}, types[] = {0, TO | PARAM, FROM | PARAM};
  CHECK(!__tgt_target_mapper(NULL, DEFAULT_DEVICE, KEY(copy_table), 3, starts, starts, sizes,
                             types, NULL, mappers));
  CHECK_EACH(N, copy[i] == table[i]);
}
