// A recorder must get right: a pointer that lies before a mapped section, and
// is used without a map. The runtime finds the section by its base.
#include "check.h"

enum { START = N / 2 };

int main(void) {
  int *a = random_array(N), old[N];
  memcpy(old, a, sizeof old);
#pragma omp target enter data map(to : a[START:N - START])
#pragma omp target
  for (int i = START; i < N; i++)
    a[i] *= 3;
#pragma omp target data use_device_ptr(a)
#pragma omp target is_device_ptr(a)
  for (int i = START; i < N; i++)
    a[i] += 1;
#pragma omp target exit data map(from : a[START:N - START])
  CHECK_EACH(N, a[i] == (i < START ? old[i] : 3 * old[i] + 1));

  // It can end the section too, which the next map must then send anew.
#pragma omp target enter data map(to : a[START:N - START])
#pragma omp target exit data map(release : a[0:0])
  fill_both(a, old, N);
#pragma omp target map(tofrom : a[START:N - START])
  a[START] += 1;
  CHECK(a[START] == old[START] + 1);
}
