// A recorder must get right: a strided update passes a list of dimensions where
// the data's address would be. The sections start at 0, because LLVM 22 departs
// from the standard on other offsets.
#include "check.h"

int main(void) {
  int a[N], first[N], second[N], third[N];
  fill_both(a, first, N);
#pragma omp target data map(to : a)
  {
    fill_both(a, second, N);
#pragma omp target update to(a[0:N / 2:2])
#pragma omp target
    for (int i = 0; i < N; i++)
      a[i] *= 3;
    fill_both(a, third, N);
#pragma omp target update from(a[0:N / 3:3])
  }
  CHECK_EACH(N / 3 * 3,
             a[i] == (i % 3 ? third[i] : 3 * (i % 2 ? first[i] : second[i])));
}
