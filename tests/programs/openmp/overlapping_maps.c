// A recorder must get right: maps that share bytes. An implicit map may reach
// beyond a mapped section, and two pointers may name one array.
#include "check.h"

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
#pragma omp target data map(tofrom : a[64:32])
#pragma omp target
  for (int i = 64; i < 96; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == (i >= 64 && i < 96 ? 3 : 1) * old[i]);

  int *p = a, *q = a;
  fill_both(a, old, N);
#pragma omp target map(tofrom : p[0:N]) map(tofrom : q[0:N / 2])
  for (int i = 0; i < N / 2; i++)
    p[i] += q[i];
  CHECK_EACH(N, a[i] == (i < N / 2 ? 2 : 1) * old[i]);
}
