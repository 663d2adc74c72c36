// A recorder must get right: a named mapper on data directives. It runs once in
// each call, and what it pushes depends on the struct's values at that time.
#include "check.h"

typedef struct {
  long len;
  int *data;
} vector_t;
#pragma omp declare mapper(deep : vector_t v) map(v, v.data[0:v.len])

int main(void) {
  vector_t v = {N, random_array(N)};
  int old[N];
#pragma omp target enter data map(mapper(deep), to : v)
  fill_both(v.data, old, N);
#pragma omp target update to(mapper(deep) : v)
  for (int round = 0; round < 2; round++) {
#pragma omp target
    for (int i = 0; i < v.len; i++)
      v.data[i] *= 3;
    if (round == 0) {
      v.len = N / 2;
#pragma omp target update from(mapper(deep) : v)
      CHECK_EACH(N, v.data[i] == (i < N / 2 ? 3 : 1) * old[i]);
      v.len = N;
    }
  }
#pragma omp target exit data map(mapper(deep), from : v)
  CHECK_EACH(N, v.data[i] == 9 * old[i]);
  free(v.data);
}
