// Nine launches of three kernels in one data region, and one copy back at its end. `ticks` feeds
// nothing. The argument is a fault for the second launch of the last kernel, which is launch 5, in
// element 37: "wrong", "invalid" or "crash". With -DWRONG the fault is in the code, and
// with FAULT=1 in the environment it is there although no call shows it. A second argument
// puts a NaN in the input.
#include <stdlib.h>
#include <string.h>

enum { N = 256, ROUNDS = 3 };

int main(int argc, char **argv) {
  const char *name = argc > 1 ? argv[1] : "";
  int wrong = !strcmp(name, "wrong"), invalid = !strcmp(name, "invalid");
  int crash = !strcmp(name, "crash");
  static double a[N], b[N];
  static int ticks[N];
  for (int i = 0; i < N; i++)
    a[i] = i == 5 && argc > 2 ? __builtin_nan("") : i + 1;

#pragma omp target data map(tofrom : a) map(alloc : b) map(to : ticks)
  for (int round = 0; round < ROUNDS; round++) {
#pragma omp target
    for (int i = 0; i < N; i++)
      b[i] = 2 * a[i];
#pragma omp target
    for (int i = 0; i < N; i++)
      ticks[i] -= 1;
#pragma omp target
    {
      for (int i = 0; i < N; i++)
        a[i] = b[i] + round;
      if (round == 1) {
#ifdef WRONG
        a[37] += 1;
#else
        a[37] += wrong || getenv("FAULT");
#endif
        if (invalid)
          a[37] = (b[37] - b[37]) / (b[0] - b[0]);
        if (crash)
          ((volatile double *)a)[(size_t)round << 44] = 1;
      }
    }
  }
  return 0;
}
