// One case for each rule of the verdicts, chosen by the variable CASE. Works on
// the host plugin only.
// Environment: OMP_NUM_THREADS=8 OMP_THREAD_LIMIT=8 KMP_DEVICE_THREAD_LIMIT=16
#include "../check.h"

#define IS(name) (strcmp(getenv("CASE"), name) == 0)

static void triple(int *in, int *out, int count) {
#pragma omp target map(to : in[0:N]) map(from : out[0:N])
  for (int i = 0; i < count; i++)
    out[i] = 3 * in[i];
}

static void triple_on_device(int *in, int *out, int count) {
#pragma omp target map(to : in[0:N]) map(alloc : out[0:N])
  for (int i = 0; i < count; i++)
    out[i] = 3 * in[i];
}

static void sum(int *in, int factor) {
  double total = 0;
#pragma omp target teams distribute parallel for reduction(+ : total) map(to : in[0:N])
  for (int i = 0; i < 64 * N; i++)
    total += (double)factor / in[i % N];
  CHECK(total > 0);
}

static void die_if_recorded(void) {
#pragma omp target
  if (getenv("CASE"))
    abort();
}

int main(void) {
  int in[N], out[N];
  fill(in, N);
  if (IS("two") || IS("killed"))
    triple(in, out, N);
  if (IS("two") || IS("unread"))
    triple_on_device(in, out, N);
  if (IS("killed"))
    die_if_recorded();
  if (IS("interior"))
    triple(in, out, N / 2);
  if (IS("blank"))
    triple(in, out, 0);
  for (int round = 0; IS("sum") && round < 5; round++)
    sum(in, 1);
}
