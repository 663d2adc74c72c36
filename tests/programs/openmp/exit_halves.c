// A recorder must get right: one exit with several items in one block. The
// runtime copies back only the item that takes the last reference.
#include "check.h"

enum { CUT = N / 4 };

static int *tripled(int references, int *old) {
  int *a = random_array(N);
  memcpy(old, a, N * sizeof *a);
  for (int i = 0; i < references; i++) {
#pragma omp target enter data map(to : a[0:N])
  }
#pragma omp target
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  return a;
}

int main(void) {
  for (int references = 1; references <= 2; references++) {
    int old[N], *head = tripled(references, old), *tail = head + CUT;
#pragma omp target exit data map(from : head[0:CUT]) map(from : tail[0:N - CUT])
    CHECK(!omp_target_is_present(head, omp_get_default_device()));
    CHECK((head[0] == old[0]) != (tail[0] == old[CUT]));
  }

  // An item that outgrows its block is passed over, even with `always`.
  int *a = random_array(2 * N);
#pragma omp target enter data map(to : a[0:N])
#pragma omp target exit data map(always, from : a[0:2 * N])
  CHECK(omp_target_is_present(a, omp_get_default_device()));
}
