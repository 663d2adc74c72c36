// Two `nowait` regions that use one array and run at the same time. With an argument, `depend`
// orders them.
#include "../openmp/check.h"
#include <unistd.h>

#pragma omp declare target
static void linger(void) { usleep(200000); }
#pragma omp end declare target

int main(int argc, char **argv) {
  int made[N] = {0}, seen[N], unrelated;
  int *awaited = argc > 1 ? made : &unrelated;
#pragma omp target data map(to : made) map(from : seen)
  {
#pragma omp target nowait depend(out : made[0])
    {
      made[3] = 7;
      linger();
    }
#pragma omp target nowait depend(in : awaited[0])
    {
      linger();
      for (int i = 0; i < N; i++)
        seen[i] = made[i];
    }
#pragma omp taskwait
  }
}
