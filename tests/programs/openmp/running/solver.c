// For recordings that begin in mid-run: everything is mapped before the first round, and the
// host's copies go stale.
// Build flags: -fopenmp-extensions
#include "../check.h"
#include "../../rounds.h"

#pragma omp begin declare target
unsigned total;
const unsigned weights[2] = {5, 3};
#pragma omp end declare target

typedef struct {
  unsigned *now, *section;
} Grid;

int main(void) {
  enum { SKIP = 1000 };
  unsigned expected[N], expected_total = 0;
  Grid grid = {(unsigned *)random_array(N), (unsigned *)random_array(SKIP + N)};
  memcpy(expected, grid.now, sizeof expected);
#pragma omp target enter data map(to : grid, grid.now[0 : N], grid.section[SKIP : N])
#pragma omp target enter data map(to : grid.now[0 : N])
#pragma omp target data map(ompx_hold, alloc : grid)
  do {
#pragma omp target
    for (int i = 0; i < N; i++)
      total += grid.now[i] = grid.now[i] * weights[i % 2] + grid.section[SKIP + i];
    for (int i = 0; i < N; i++)
      expected_total += expected[i] = expected[i] * weights[i % 2] + grid.section[SKIP + i];
    memset(grid.now, 0, sizeof expected);
#pragma omp target update from(total, grid)
    CHECK(total == expected_total);
    total = 0;
  } while (next_round());
  // Only the second of these copies back, since the block was entered twice.
  unsigned *now = grid.now;
#pragma omp target exit data map(from : now[0 : N])
  CHECK_EACH(N, now[i] == 0);
#pragma omp target exit data map(from : now[0 : N])
  CHECK_EACH(N, now[i] == expected[i]);
}
