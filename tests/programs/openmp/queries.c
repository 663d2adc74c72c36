// A recorder must get right: questions change nothing on the device. libomp
// answers three of them first, so they are looked up in libomptarget itself.
#include "runtime.h"

int main(void) {
  int devices = UNSHADOWED(omp_get_num_devices)(), a[N], old[N];
  CHECK(devices > 0);
  CHECK(UNSHADOWED(omp_get_initial_device)() == devices);
  CHECK(UNSHADOWED(omp_get_device_num)() == devices);
  const char *uid = UNSHADOWED(omp_get_uid_from_device)(devices - 1);
  CHECK(uid && UNSHADOWED(omp_get_device_from_uid)(uid) == devices - 1);
  CHECK(!UNSHADOWED(llvm_omp_target_dynamic_shared_alloc)());
  CHECK(omp_target_is_accessible(a, sizeof a, devices));

  fill_both(a, old, N);
  CHECK(!omp_target_is_present(a, 0));
#pragma omp target data map(tofrom : a) device(0)
  {
    CHECK(omp_target_is_present(a + N - 1, 0));
#pragma omp target device(0)
    for (int i = 0; i < N; i++)
      a[i] *= 3;
  }
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
