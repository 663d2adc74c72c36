// A recorder must get right: kernels that call functions through their host addresses.
// Build flags: -fopenmp-version=51
#include "check.h"

int twice(int x) { return 2 * x; }
int negated(int x) { return -x; }
#pragma omp declare target to(twice, negated) indirect

int main(void) {
  int x = random_int(), result;
  int (*chosen)(int) = x % 2 ? twice : negated;
#pragma omp target map(from : result)
  result = chosen(x);
  CHECK(result == chosen(x));

  int (*table[])(int) = {twice, negated};
#pragma omp target data map(table)
  for (int i = 0; i < 2; i++) {
#pragma omp target map(from : result)
    result = table[i](x);
    CHECK(result == table[i](x));
  }
}
