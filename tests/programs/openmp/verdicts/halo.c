// A halo exchange by GPU-aware MPI, which plain host code plays on the host plugin. With RAW, the
// memory comes from omp_target_alloc. With ONCE, its address is asked for once, PAUSE launches early.
#include "../check.h"

#ifndef PAUSE
#define PAUSE 1
#endif

static void step(int *on_device) {
#pragma omp target is_device_ptr(on_device)
  for (int i = 1; i < N; i++)
    on_device[i] = on_device[0] + 1;
}

int main(void) {
  int *u = random_array(N), device = omp_get_default_device(), host = omp_get_initial_device();
#ifdef RAW
  int *raw = omp_target_alloc(N * sizeof *u, device);
  CHECK(!omp_target_memcpy(raw, u, N * sizeof *u, 0, 0, device, host));
  for (int round = 0; round < 3; round++) {
    step(raw);
    raw[0] = raw[N - 1];
  }
  CHECK(!omp_target_memcpy(u, raw, N * sizeof *u, 0, 0, host, device));
#elif defined(ONCE)
#pragma omp target data map(u[0 : N])
  {
    int *on_device = omp_get_mapped_ptr(u, device);
    for (int round = -PAUSE; round < 3; round++) {
      step(on_device);
      if (round >= 0)
        on_device[0] = on_device[N - 1];
    }
  }
#else
#pragma omp target data map(to : u[0 : N])
  for (int round = 0; round < 3; round++) {
#pragma omp target
    for (int i = 1; i < N; i++)
      u[i] = u[0] + 1;
#pragma omp target data use_device_ptr(u)
    u[0] = u[N - 1];
  }
#endif
}
