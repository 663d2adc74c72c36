// A kernel that waits runs its thread's other task, and so one launch begins inside another.
#include "../check.h"

int main(void) {
  int first = random_int(), second = first, old = first, done = 0;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp task
#pragma omp target map(tofrom : first)
    first += 1;
#pragma omp target map(tofrom : second)
    {
      second += 2;
#pragma omp taskwait
    }
    __atomic_store_n(&done, 1, __ATOMIC_RELEASE);
  } else {
    while (!__atomic_load_n(&done, __ATOMIC_ACQUIRE)) // or this thread would take the task
      continue;
  }
  CHECK(first == old + 1 && second == old + 2);
}
