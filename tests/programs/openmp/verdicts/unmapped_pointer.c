// A recorder must get right: a kernel that follows a pointer which nobody
// mapped. Works on the host plugin only, and by accident: a replay must not.
#include "../check.h"

int main(void) {
  int *forgotten = random_array(N), out[N];
#pragma omp target map(from : out)
  for (int i = 0; i < N; i++)
    out[i] = 3 * forgotten[i];
  CHECK_EACH(N, out[i] == 3 * forgotten[i]);
}
