// One kernel works on memory from omp_target_alloc, which an attach cannot measure, and changes a
// mapped array. Another kernel works on that array alone.
#include "../check.h"
#include "../../rounds.h"

int main(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  unsigned values[N], expected[N], keys[N];
  fill_both((int *)values, (int *)expected, N);
  fill((int *)keys, N);
  unsigned *raw = omp_target_alloc(sizeof keys, device);
  CHECK(omp_target_memcpy(raw, keys, sizeof keys, 0, 0, device, host) == 0);
#pragma omp target data map(to : values)
  do {
#pragma omp target is_device_ptr(raw)
    for (int i = 0; i < N; i++)
      values[i] ^= raw[i];
#pragma omp target
    for (int i = 0; i < N; i++)
      values[i] = values[i] * 5 + 3;
#pragma omp target update from(values)
    CHECK_EACH(N, values[i] == (expected[i] = (expected[i] ^ keys[i]) * 5 + 3));
  } while (next_round());
  omp_target_free(raw, device);
}
