// A recorder must get right: half of a "from" array is never written, so what
// comes back there is whatever the device's memory held.
#include "../check.h"

int main(void) {
  int in[N], out[N];
  fill(in, N);
#pragma omp target map(to : in) map(from : out)
  for (int i = 0; i < N / 2; i++)
    out[i] = 3 * in[i];
  CHECK_EACH(N / 2, out[i] == 3 * in[i]);
}
