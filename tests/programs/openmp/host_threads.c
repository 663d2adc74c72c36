// A recorder must get right: calls from several threads at once. Each thread
// has data of its own, and all of them count references to one shared table.
// Build flags: -pthread
#include "check.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 8 };

static int table[N];

static void *work(void *unused) {
  int a[N], old[N];
  for (int round = 0; round < ROUNDS; round++) {
    fill_both(a, old, N);
#pragma omp target map(tofrom : a) map(to : table)
    for (int i = 0; i < N; i++)
      a[i] += table[i];
    CHECK_EACH(N, a[i] == old[i] + table[i]);
  }
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  fill(table, N);
  CHECK_EACH(THREADS, pthread_create(&threads[i], NULL, work, NULL) == 0);
  CHECK_EACH(THREADS, pthread_join(threads[i], NULL) == 0);
}
