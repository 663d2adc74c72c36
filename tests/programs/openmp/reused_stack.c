// A recorder must get right: the same stack addresses hold other objects, of
// other sizes, from one call to the next.
#include "check.h"

__attribute__((noinline)) static void triple(int count) {
  int a[count], old[count];
  fill_both(a, old, count);
#pragma omp target map(tofrom : a[0:count])
  for (int i = 0; i < count; i++)
    a[i] *= 3;
  CHECK_EACH(count, a[i] == 3 * old[i]);
}

__attribute__((noinline)) static void add_up(void) {
  int values[N];
  struct {
    int *values;
    long sum;
  } s = {values, 0};
  fill(values, N);
#pragma omp target map(tofrom : s) map(to : s.values[0:N])
  for (int i = 0; i < N; i++)
    s.sum += s.values[i];
  for (int i = 0; i < N; i++)
    s.sum -= values[i];
  CHECK(s.sum == 0);
}

int main(void) {
  for (int count = N / 4; count <= 4 * N; count *= 2) {
    triple(count);
    add_up();
  }
}
