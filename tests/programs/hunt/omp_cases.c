// Small programs, chosen by the first argument.
#include <stdlib.h>
#include <string.h>

enum { N = 256 };
static double in[N], out[N];

// Each launch gives the same results. With FAULT in the environment, it skips its work.
static void loop(void) {
  for (size_t i = 0; i < sizeof out; i++)
    ((char *)out)[i] = "HEAPSECRET"[i % 10];
#pragma omp target data map(to : in) map(tofrom : out)
  for (int round = 0; round < 3; round++) {
#pragma omp target
    for (int i = 0; i < N && !getenv("FAULT"); i++)
      out[i] = 2 * in[i];
  }
}

// Launch 1 overflows, and launch 2 makes NaNs of the infinities.
static void overflow(void) {
#pragma omp target data map(tofrom : in)
  for (int round = 0; round < 6; round++) {
#pragma omp target
    for (int i = 0; i < N; i++)
      in[i] = in[i] * 1e200 - in[i];
  }
}

// The host divides zero by zero, and passes the result to launch 1.
static void scalar(void) {
  double norm = 0;
#pragma omp target map(tofrom : norm)
  for (int i = 0; i < N; i++)
    norm += out[i] * out[i];
  double alpha = norm / norm;
#pragma omp target
  for (int i = 0; i < N; i++)
    out[i] += alpha * in[i];
}

int main(int argc, char **argv) {
  for (int i = 0; i < N; i++)
    in[i] = i + 1;
  const char *name = argc > 1 ? argv[1] : "";
  (!strcmp(name, "loop") ? loop : !strcmp(name, "overflow") ? overflow : scalar)();
  return 0;
}
