// A recorder must get right: a strided update whose elements lie in two blocks.
#include "../check.h"

enum { PART = N / 4 };

int main(void) {
  int a[N];
  fill(a, N);
#pragma omp target enter data map(to : a[0:PART])
#pragma omp target enter data map(to : a[2 * PART:PART])
  fill(a, N);
  int first = a[0], second = a[2 * PART];
#pragma omp target update to(a[0:2:2 * PART])
  a[0] = a[2 * PART] = 0;
#pragma omp target exit data map(from : a[0:PART])
#pragma omp target exit data map(from : a[2 * PART:PART])
  CHECK(a[0] == first && a[2 * PART] == second);
}
