// A recorder must get right: a kernel hands the host the device address of a
// mapped array, and the host passes it back.
#include "check.h"

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int a[N], out[N], *on_device = NULL;
  size_t address;
  fill(a, N);
#pragma omp target data map(to : a)
  {
#pragma omp target map(from : address)
    address = (size_t)a;
    on_device = (int *)address;
#pragma omp target is_device_ptr(on_device)
    for (int i = 0; i < N; i++)
      on_device[i] *= 3;
    CHECK(!omp_target_memcpy(out, on_device, sizeof out, 0, 0, host, dev));
  }
  CHECK_EACH(N, out[i] == 3 * a[i]);
}
