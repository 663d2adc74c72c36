// A recorder must get right: a pointer in a struct that is already mapped gets
// attached, and later attached to another array. Copying the struct back must
// leave the host's pointer alone.
#include "check.h"

int main(void) {
  struct {
    int *data;
    long sum;
  } s = {NULL, random_int()};
  int *arrays[2] = {random_array(N), random_array(N)};
  long want = s.sum;

#pragma omp target enter data map(to : s)
  for (int round = 0; round < 2; round++) {
    s.data = arrays[round];
#pragma omp target enter data map(to : s.data[0:N])
#pragma omp target map(alloc : s)
    for (int i = 0; i < N; i++)
      s.sum += s.data[i];
#pragma omp target update from(s)
    for (int i = 0; i < N; i++)
      want += arrays[round][i];
    CHECK(s.sum == want && s.data == arrays[round]);
  }
  // Only now: if the second array got the first one's device address, LLVM 22
  // would put the first host pointer back into the struct.
#pragma omp target exit data map(delete : s)
  for (int round = 0; round < 2; round++) {
    int *array = arrays[round];
#pragma omp target exit data map(release : array[0:N])
    free(array);
  }
}
