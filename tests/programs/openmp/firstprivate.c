// A recorder must get right: firstprivate data is read on every launch and
// never copied back. Scalars travel by value, small aggregates are packed
// together and large ones get a block of their own.
#include "check.h"

enum { LARGE = 4 * N };

int main(void) {
  int small[4], large[LARGE], out[N];
  for (int round = 0; round < 2; round++) {
    struct {
      int x, y, z;
    } point = {random_int(), random_int(), random_int()};
    char tiny = random_int() % 100;
    long wide = random_int();
    double real = random_int();
    fill(small, 4);
    fill(large, LARGE);
#pragma omp target firstprivate(small, large, point, tiny, wide, real)        \
    map(from : out)
    for (int i = 0; i < N; i++) {
      out[i] = small[i % 4] + large[4 * i] + point.z + tiny + wide + real;
      large[4 * i] = 0;
    }
    CHECK_EACH(N, out[i] == small[i % 4] + large[4 * i] + point.z + tiny +
                                wide + real);
  }
}
