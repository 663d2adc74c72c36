// One fault of each kind that `check` knows in OpenMP, and what looks alike and is sound.
#include "../openmp/check.h"

int main(void) {
  int table[N], state[N], input[N], idle[N], kept[N], counts[N], total = 0;
  fill(table, N), fill(state, N), fill(input, N), fill(idle, N), fill(kept, N), fill(counts, N);

  for (int step = 0; step < 4; step++) {
#pragma omp target map(to : table) map(tofrom : total)
    total += table[step];
  }

  for (int step = 0; step < 2; step++) {
#pragma omp target map(tofrom : state)
    state[step]++;
  }

#pragma omp target map(tofrom : input, total)
  total += input[0];

#pragma omp target data map(to : idle)
#pragma omp target map(tofrom : total)
  total++;

#pragma omp target enter data map(alloc : kept)

  // The same start is sent each time, and rightly so: the kernel changes it.
  int start[N];
  memcpy(start, counts, sizeof start);
#pragma omp target data map(alloc : counts)
  for (int step = 0; step < 3; step++) {
    memcpy(counts, start, sizeof start);
#pragma omp target update to(counts)
#pragma omp target
    counts[0] += 1 + step;
#pragma omp target update from(counts)
  }
  CHECK(counts[0] == start[0] + 3);
}
