// A recorder must get right: the runtime hands out device addresses by
// overwriting the list of bases. They come back as by-value kernel arguments.
#include "check.h"

int main(void) {
  int *x = random_array(N), y[N], old[N];
  fill_both(y, old, N);
#pragma omp target data map(to : x[0:N]) map(tofrom : y)
#pragma omp target data use_device_ptr(x) use_device_addr(y)
  {
    int *upper = x + N / 2;
#pragma omp target is_device_ptr(upper) has_device_addr(y)
    for (int i = 0; i < N; i++)
      y[i] += upper[i / 2];
  }
  CHECK_EACH(N, y[i] == old[i] + x[N / 2 + i / 2]);
  free(x);
}
