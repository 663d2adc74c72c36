// A recorder must get right: declare-target globals that get their values at
// run time, one by an update, one by "always" and one by being attached.
#include "check.h"

#pragma omp begin declare target
int *values, scale, shift;
#pragma omp end declare target

int main(void) {
  int out[N];
  values = random_array(N);
  scale = random_int();
  shift = random_int();
#pragma omp target update to(scale)
#pragma omp target data map(to : values[0:N]) map(always, to : shift)
#pragma omp target map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = scale * values[i] + shift;
  CHECK_EACH(N, out[i] == scale * values[i] + shift);
  free(values);
}
