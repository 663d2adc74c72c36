// A recorder must get right: only the first map copies in and only the last
// unmap copies out. In between, "to" and "from" move nothing.
#include "check.h"

int main(void) {
  int a[N], first[N], second[N];
  fill_both(a, first, N);
#pragma omp target enter data map(to : a)
  fill_both(a, second, N);
#pragma omp target enter data map(to : a)
#pragma omp target enter data map(to : a)

#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;

#pragma omp target exit data map(from : a)
#pragma omp target exit data map(release : a)
  CHECK_EACH(N, a[i] == second[i]);
#pragma omp target exit data map(from : a)
  CHECK_EACH(N, a[i] == 3 * first[i]);
}
