// A recorder must get right: deferred regions that depend on host tasks. Their
// input does not exist yet when the program reaches the directive.
// Environment: LIBOMP_NUM_HIDDEN_HELPER_THREADS=2
#include "check.h"

enum { CHAINS = 4 };

static int a[CHAINS][N], old[CHAINS][N];

int main(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int c = 0; c < CHAINS; c++) {
    int *row = a[c];
#pragma omp task depend(out : row[0])
    fill_both(row, old[c], N);
#pragma omp target map(tofrom : row[0:N]) nowait depend(inout : row[0])
    for (int i = 0; i < N; i++)
      row[i] *= 3;
#pragma omp task depend(inout : row[0])
    for (int i = 0; i < N; i++)
      row[i] += 1;
#pragma omp target map(tofrom : row[0:N]) nowait depend(inout : row[0])
    for (int i = 0; i < N; i++)
      row[i] *= 5;
  }
  for (int c = 0; c < CHAINS; c++)
    CHECK_EACH(N, a[c][i] == 5 * (3 * old[c][i] + 1));
}
