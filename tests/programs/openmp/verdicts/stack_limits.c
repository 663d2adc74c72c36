// Changes its stack limit between launches that follow each other within microseconds.
#include "../check.h"
#include <sys/resource.h>

int main(void) {
  struct rlimit limit;
  CHECK(!getrlimit(RLIMIT_STACK, &limit));
  for (int i = 0; i < 100; i++) {
    limit.rlim_cur = (4 << 20) + i * 4096;
    CHECK(!setrlimit(RLIMIT_STACK, &limit));
#pragma omp target
    ;
  }
}
