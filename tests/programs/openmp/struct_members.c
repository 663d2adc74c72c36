// A recorder must get right: members of one struct with different map types.
// The parent item only allocates, and the member between them never moves.
#include "check.h"

int main(void) {
  struct {
    int before[N], in[N], between[N], out[N], calls;
  } s;
  int between[N], calls = s.calls = random_int();
  fill(s.in, N);
  fill_both(s.between, between, N);

#pragma omp target map(to : s.in) map(from : s.out) map(tofrom : s.calls)
  {
    for (int i = 0; i < N; i++)
      s.out[i] = 3 * s.in[i];
    s.calls++;
  }
  CHECK_EACH(N, s.out[i] == 3 * s.in[i] && s.between[i] == between[i]);
  CHECK(s.calls == calls + 1);
}
