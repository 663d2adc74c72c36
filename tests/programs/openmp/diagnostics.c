// A recorder must get right: calls that only print. A replay must not repeat
// their output.
#include "runtime.h"

void __tgt_set_info_flag(uint32_t);
int __tgt_print_device_info(int64_t);

int main(void) {
  int a[N], old[N];
  CHECK(freopen("/dev/null", "w", stdout));
  fill_both(a, old, N);
  __tgt_set_info_flag(0);
#pragma omp target data map(tofrom : a)
  {
    __tgt_print_device_info(0);
    ompx_dump_mapping_tables();
#pragma omp target
    for (int i = 0; i < N; i++)
      a[i] *= 3;
  }
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
