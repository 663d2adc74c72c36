// A recorder must get right: a link global has no device copy until it is
// mapped. Device functions reach it through a pointer in the entry table.
#include "check.h"

int weights[N];
#pragma omp declare target link(weights)

static int weigh(int i) { return 3 * weights[i]; }

int main(void) {
  int out[N];
  for (int round = 0; round < 2; round++) {
    fill(weights, N);
#pragma omp target data map(to : weights)
#pragma omp target map(from : out)
    for (int i = 0; i < N; i++)
      out[i] = weigh(i);
    CHECK_EACH(N, out[i] == 3 * weights[i]);
  }
}
