// A recorder must get right: device addresses inside the program's data carry
// no mark. Here they travel in a mapped struct, which also comes back, in a
// firstprivate one, and in a table that is copied by hand.
#include "check.h"

typedef struct {
  int *data;
  long count;
} span_t;

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int in[N], out[N], *block = omp_target_alloc(sizeof in, dev);
  int **table = omp_target_alloc(2 * sizeof *table, dev);
  int *halves[] = {block, block + N / 2};
  span_t lower = {halves[0], N / 2}, upper = {halves[1], N / 2};
  fill(in, N);
  CHECK(omp_target_memcpy(block, in, sizeof in, 0, 0, dev, host) == 0);
  CHECK(omp_target_memcpy(table, halves, sizeof halves, 0, 0, dev, host) == 0);

#pragma omp target map(tofrom : lower) firstprivate(upper)
  for (int i = 0; i < lower.count; i++) {
    lower.data[i] *= 3;
    upper.data[i] *= 5;
  }
#pragma omp target is_device_ptr(table) map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = table[i / (N / 2)][i % (N / 2)];

  CHECK(lower.data == block);
  CHECK_EACH(N, out[i] == (i < N / 2 ? 3 : 5) * in[i]);
  omp_target_free(table, dev);
  omp_target_free(block, dev);
}
