// A recorder must get right: the interop directives, whose calls nest. On the
// host plugin the object is null and no work goes to a foreign queue.
#include "check.h"

int main(void) {
  int a[N], old[N];
  omp_interop_t object = omp_interop_none;
  fill_both(a, old, N);
#pragma omp interop init(targetsync : object)
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
#pragma omp interop use(object)
#pragma omp interop destroy(object)
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
