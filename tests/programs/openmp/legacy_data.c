// A recorder must get right: the data calls of classic Flang and older Clang,
// which have no location, names or mappers and wrap the newer calls.
#include "runtime.h"

void __tgt_target_data_begin(int64_t, MAPS);
void __tgt_target_data_update(int64_t, MAPS);
void __tgt_target_data_end(int64_t, MAPS);
void __tgt_target_data_begin_nowait(int64_t, MAPS, DEPS);
void __tgt_target_data_update_nowait(int64_t, MAPS, DEPS);
void __tgt_target_data_end_nowait(int64_t, MAPS, DEPS);

#define MAP(array, type)                                                       \
  DEFAULT_DEVICE, 1, (void *[]){array}, (void *[]){array},                     \
      (int64_t[]){sizeof array}, (int64_t[]){type}

int main(void) {
  int a[N], b[N], old_a[N], old_b[N];
  fill_both(a, old_a, N);
  fill_both(b, old_b, N);
  __tgt_target_data_begin(MAP(a, TO));
  __tgt_target_data_begin_nowait(MAP(b, TO), NO_DEPS);
#pragma omp target
  for (int i = 0; i < N; i++)
    a[i] += b[i];
  __tgt_target_data_update(MAP(a, FROM));
  CHECK_EACH(N, a[i] == old_a[i] + old_b[i]);

  fill_both(a, old_a, N);
  __tgt_target_data_update_nowait(MAP(a, TO), NO_DEPS);
#pragma omp target
  for (int i = 0; i < N; i++) {
    a[i] *= 3;
    b[i] *= 5;
  }
  __tgt_target_data_end(MAP(a, FROM));
  __tgt_target_data_end_nowait(MAP(b, FROM), NO_DEPS);
  CHECK_EACH(N, a[i] == 3 * old_a[i] && b[i] == 5 * old_b[i]);
}
