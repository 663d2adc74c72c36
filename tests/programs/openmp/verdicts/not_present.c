// A recorder must get right: the runtime ends the program inside a call. The
// call is in the trace, and its replay ends the same way.
#include "../check.h"

int main(void) {
  int a[N];
  fill(a, N);
#pragma omp target map(present, tofrom : a)
  a[0]++;
}
