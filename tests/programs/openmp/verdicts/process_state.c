// Correct kernels whose results depend on the state of their process. Run it under `taskset` too.
// Build flags: -lm
#include "../check.h"
#include <fenv.h>
#include <sys/resource.h>
#include <xmmintrin.h>

enum { FLUSH_DENORMALS = 0x8040, LARGE = 3 << 20 };

static void decay(void) {
  double x = random_int(), results[2];
#pragma omp target map(from : results)
  {
    results[0] = x / 7 / 11 / 13 / 17 / 19 / 23 / 29 / 31 / 37 / 41 / 43 / 47 / 53 / 59 / 61 / 67;
    results[1] = x * 1e-160 * 1e-160;
  }
}

static void count_threads(void) {
  int counts[2] = {0};
#pragma omp target parallel for schedule(runtime) map(counts)
  for (int i = 0; i < N; i++)
    if (i == 5)
      counts[0] = omp_get_num_threads(), counts[1] = omp_get_thread_num();
}

static void count_teams(void) {
  int counts[2] = {0};
#pragma omp target teams map(counts)
#pragma omp parallel
  if (!omp_get_team_num() && !omp_get_thread_num())
    counts[0] = omp_get_num_teams(), counts[1] = omp_get_num_threads();
}

// 24 MB of stack, as Fortran's automatic arrays often take.
static __attribute__((noinline)) void use_stack(void) {
  double x = random_int();
#pragma omp target map(x)
  {
    volatile double large[LARGE];
    for (int i = LARGE - 1; i >= 0; i--)
      large[i] = x + i;
    x = large[7];
  }
}

int main(void) {
  count_threads();
  count_teams();
#pragma omp parallel num_threads(2)
#pragma omp single
  count_threads();
  omp_set_num_threads(3);
  omp_set_num_teams(2);
  omp_set_schedule(omp_sched_static, 4);
  count_threads();
  count_teams();

  CHECK(!setrlimit(RLIMIT_STACK, &(struct rlimit){64 << 20, 64 << 20}));
  use_stack();

  decay();
  _mm_setcsr(_mm_getcsr() | FLUSH_DENORMALS);
  fesetround(FE_UPWARD);
  decay();
}
