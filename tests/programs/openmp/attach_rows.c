// A recorder must get right: an array of pointers, each attached to a row of
// its own by a separate call. The kernel's arguments name none of the rows.
#include "check.h"

enum { ROWS = 4 };

int main(void) {
  int *rows[ROWS], sums[N];
  for (int r = 0; r < ROWS; r++)
    rows[r] = random_array(N);
#pragma omp target enter data map(to : rows)
  for (int r = 0; r < ROWS; r++) {
#pragma omp target enter data map(to : rows[r][0:N])
  }
#pragma omp target map(from : sums)
  for (int i = 0; i < N; i++)
    sums[i] = rows[0][i] + rows[1][i] + rows[2][i] + rows[3][i];

  CHECK_EACH(N, sums[i] == rows[0][i] + rows[1][i] + rows[2][i] + rows[3][i]);
  for (int r = 0; r < ROWS; r++) {
#pragma omp target exit data map(release : rows[r][0:N])
    free(rows[r]);
  }
#pragma omp target exit data map(delete : rows)
}
