// A recorder must get right: device memory that something else writes through
// use_device_ptr, as GPU-aware MPI does. The write is either captured or named
// as the likely cause of the difference. Works on the host plugin only.
#include "../check.h"

int main(void) {
  int *a = random_array(N), message[N];
  fill(message, N);
#pragma omp target data map(tofrom : a[0:N])
  {
#pragma omp target data use_device_ptr(a)
    memcpy(a, message, sizeof message);
#pragma omp target
    for (int i = 0; i < N; i++)
      a[i] *= 3;
  }
  CHECK_EACH(N, a[i] == 3 * message[i]);
  free(a);
}
