// A recorder must get right: "always" copies although the data is mapped, and
// only the section that it names.
#include "check.h"

int main(void) {
  int a[N], first[N], second[N];
  fill_both(a, first, N);
#pragma omp target data map(tofrom : a)
  {
    fill_both(a, second, N);
#pragma omp target map(always, tofrom : a[0:N / 2])
    for (int i = 0; i < N; i++)
      a[i] *= 3;
    CHECK_EACH(N, a[i] == (i < N / 2 ? 3 : 1) * second[i]);
  }
  CHECK_EACH(N, a[i] == 3 * (i < N / 2 ? second[i] : first[i]));
}
