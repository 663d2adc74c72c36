// A launch finds its data mapped, and is left with the last reference by another thread.
// Build flags: -pthread
#include "../check.h"
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HOLD = 900 }; // the kernel waits on this descriptor

static int table[N];

static void *hold_table(void *unused) {
#pragma omp target map(tofrom : table)
  {
    char turn = 0;
    if (write(HOLD, &turn, 1) == 1)
      read(HOLD, &turn, 1);
    table[0] = 1;
  }
  return unused;
}

int main(void) {
  pthread_t holder;
  int ends[2];
  char turn;
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[1], HOLD) == HOLD);
#pragma omp target enter data map(to : table)
  CHECK(pthread_create(&holder, NULL, hold_table, NULL) == 0);
  CHECK(read(ends[0], &turn, 1) == 1);
#pragma omp target exit data map(release : table)
  CHECK(write(ends[0], &turn, 1) == 1 && pthread_join(holder, NULL) == 0);
  CHECK(table[0] == 1);
}
