// A recorder must get right: a kernel whose result differs in every run. Its
// replay must report a difference, which proves that the kernel really ran.
// Works on the host plugin only.
#include "../check.h"

int main(void) {
  unsigned long long ticks = 0;
#pragma omp target map(from : ticks)
  ticks = __builtin_readcyclecounter();
  CHECK(ticks);
}
