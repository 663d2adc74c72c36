// A recorder must get right: a second image that is registered in mid-run,
// works on data that the first one mapped, and is unregistered before the end.
// Library: support/offload_library.c
#include "check.h"
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

static void *open_beside_program(const char *name) {
  char program[PATH_MAX] = {0}, path[2 * PATH_MAX];
  CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
  snprintf(path, sizeof path, "%s/%s", dirname(program), name);
  return dlopen(path, RTLD_NOW);
}

int main(void) {
  int a[N], old[N], factor = random_int();
  fill_both(a, old, N);
#pragma omp target data map(tofrom : a)
  {
    void *library = open_beside_program("liboffload_library.so");
    CHECK(library);
    void (*scale)(int *, int, int) = dlsym(library, "library_scale");
    CHECK(scale);
    scale(a, N, factor);
    CHECK(dlclose(library) == 0);
#pragma omp target
    for (int i = 0; i < N; i++)
      a[i] += 1;
  }
  CHECK_EACH(N, a[i] == factor * old[i] + 1);
}
