// A recorder must get right: a block that is there when a launch begins, and
// that another thread unmaps before the runtime looks for it. The runtime calls
// the first item's mapper in between, which is where this program waits.
// Build flags: -pthread
#include "../runtime.h"
#include <pthread.h>
#include <sys/socket.h>

// A replay has no such descriptor, so there the kernel goes straight on.
enum { HOLD = 900 };

int __tgt_target_mapper(location_t *, int64_t, void *, MAPS, NAMES);

static int table[N], ends[2];
static pthread_t holder;

KERNEL(copy_table, int *from, int *to) { memcpy(to, from, N * sizeof *to); }

static void *hold_table(void *unused) {
#pragma omp target map(to : table)
  {
    char turn = 0;
    if (write(HOLD, &turn, 1) == 1)
      read(HOLD, &turn, 1);
  }
  return unused;
}

static void end_holder(void) {
  static int runs;
  if (runs++)
    return;
  CHECK(write(ends[0], "", 1) == 1 && pthread_join(holder, NULL) == 0);
}

int main(void) {
  int copy[N];
  char turn;
  fill(table, N);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[1], HOLD) == HOLD);
  CHECK(pthread_create(&holder, NULL, hold_table, NULL) == 0);
  CHECK(read(ends[0], &turn, 1) == 1);
  fill(table, N); // the device has the old values until the block goes

  void *starts[] = {&turn, table, copy}, *mappers[] = {end_holder, NULL, NULL};
  int64_t sizes[] = {1, sizeof table, sizeof copy}, types[] = {0, TO | PARAM, FROM | PARAM};
  CHECK(!__tgt_target_mapper(NULL, DEFAULT_DEVICE, KEY(copy_table), 3, starts, starts, sizes,
                             types, NULL, mappers));
  CHECK_EACH(N, copy[i] == table[i]);
}
