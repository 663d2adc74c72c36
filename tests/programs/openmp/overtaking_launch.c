// A recorder must get right: a launch that finds data which another thread's
// launch has mapped, and returns before that one does.
// Build flags: -pthread
#include "check.h"
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

// The first kernel waits on this descriptor. A replay has none, so there it goes straight on.
enum { HOLD = 900 };

static int table[N];

static void *hold_table(void *unused) {
  int last = 0;
#pragma omp target map(from : last) map(to : table)
  {
    char turn = 0;
    if (write(HOLD, &turn, 1) == 1)
      read(HOLD, &turn, 1);
    last = table[N - 1];
  }
  CHECK(last == table[N - 1]);
  return unused;
}

int main(void) {
  pthread_t holder;
  int ends[2], copy[N];
  char turn;
  fill(table, N);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[1], HOLD) == HOLD);
  CHECK(pthread_create(&holder, NULL, hold_table, NULL) == 0);
  CHECK(read(ends[0], &turn, 1) == 1);
#pragma omp target map(from : copy) map(to : table)
  for (int i = 0; i < N; i++)
    copy[i] = table[i];
  CHECK(write(ends[0], &turn, 1) == 1 && pthread_join(holder, NULL) == 0);
  CHECK_EACH(N, copy[i] == table[i]);
}
