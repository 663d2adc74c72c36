// A recorder must get right: what a lambda captures. Pointers and references in
// the closure are marked LITERAL, yet they are host addresses.
#include "check.h"

template <typename Body> static void for_each(int count, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++)
    body(i);
}

int main() {
  int *x = random_array(N), *y = random_array(N);
  int scale = random_int(), shift = random_int();
#pragma omp target data map(to : x[0:N], shift) map(from : y[0:N])
  for_each(N, [=, &shift](int i) { y[i] = scale * x[i] + shift; });
  CHECK_EACH(N, y[i] == scale * x[i] + shift);
  free(x);
  free(y);
}
