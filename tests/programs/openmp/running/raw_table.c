// A kernel changes many mapped blocks through a table from omp_target_alloc, which an attach cannot
// measure. Each of the other calls then reaches one of those blocks in a way of its own.
#include "../check.h"
#include "../../rounds.h"

enum { BLOCKS = 200, FIRST = 8 };
enum { NAMED, ATTACHED, GLOBAL, SENT, BY_BASE, UPDATED, COPIED };

#pragma omp begin declare target
int *stored;
#pragma omp end declare target

int main(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  int *arrays[BLOCKS], *bases[BLOCKS], round = 0, seen;
  for (int i = 0; i < BLOCKS; i++) {
    int *a = arrays[i] = calloc(4 * FIRST, sizeof *a);
#pragma omp target enter data map(to : a[FIRST : FIRST])
#pragma omp target data use_device_ptr(a)
    bases[i] = a;
  }
  int **table = omp_target_alloc(sizeof bases, device);
  CHECK(omp_target_memcpy(table, bases, sizeof bases, 0, 0, device, host) == 0);
  struct { int *values; } holder = {arrays[ATTACHED]}, sent = {bases[SENT] + FIRST};
#pragma omp target enter data map(to : holder, holder.values[FIRST : FIRST])
#pragma omp target is_device_ptr(table)
  stored = table[GLOBAL] + FIRST;
  int *named = arrays[NAMED], *base = bases[BY_BASE], *updated = arrays[UPDATED];
  do {
    round++;
    // Others may have written to this block, so synthetic copies come just before the launch.
#pragma omp target data map(alloc : seen) use_device_addr(seen)
#pragma omp target is_device_ptr(table)
    for (int i = 0; i < BLOCKS; i++)
      table[i][FIRST]++;
#pragma omp target map(from : seen)
    seen = named[FIRST];
    CHECK(seen == round);
#pragma omp target map(from : seen)
    seen = holder.values[FIRST];
    CHECK(seen == round);
#pragma omp target map(from : seen)
    seen = *stored;
    CHECK(seen == round);
#pragma omp target map(to : sent) map(from : seen)
    seen = *sent.values;
    CHECK(seen == round);
#pragma omp target is_device_ptr(base) map(from : seen)
    seen = base[FIRST];
    CHECK(seen == round);
#pragma omp target update from(updated[FIRST : 1])
    CHECK(updated[FIRST] == round);
    CHECK(omp_target_memcpy(&seen, bases[COPIED] + FIRST, sizeof seen, 0, 0, host, device) == 0);
    CHECK(seen == round);
  } while (next_round());
}
