// Launches among 100 mappings and 100 allocations that they cannot reach: 0 prepares data that never
// leaves the device, 1 scales it, and 2 tells how many teams it has. EDIT makes launch 1 another.
#include <omp.h>
#include <stdlib.h>

#ifndef EDIT
#define EDIT out[i] = in[i] * factor + offset + table[i % 2]
#endif

enum { N = 256, UNRELATED = 100 };

#pragma omp begin declare target
const int table[2] = {0, 1000};
int offset;
#pragma omp end declare target

static int unrelated[UNRELATED][N], in[N], out[N];

static void prepare(void) {
#pragma omp target
  for (int i = 0; i < N; i++)
    in[i] = i, offset = 7;
}

static void scale(int factor) {
#pragma omp target teams distribute parallel for map(from : out)
  for (int i = 0; i < N; i++)
    EDIT;
}

int main(void) {
  for (int i = 0; i < UNRELATED; i++) {
    unrelated[i][0] = rand();
#pragma omp target enter data map(to : unrelated[i])
    omp_target_alloc(sizeof in, omp_get_default_device());
  }
#pragma omp target enter data map(alloc : in)
  prepare();
  scale(3);
  int teams = 0;
#pragma omp target teams map(tofrom : teams)
  if (omp_get_team_num() == 0)
    teams = omp_get_num_teams();
  return out[N - 1] != 3 * (N - 1) + 1007 || !teams;
}
