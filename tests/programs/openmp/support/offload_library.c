// Not a test: the shared library that dlopen_library.c loads.
#include <stdlib.h>

#pragma omp begin declare target
int library_factor;
#pragma omp end declare target

void library_scale(int *a, int count, int factor) {
  // This block outlives the library, and its name does not.
  int *kept = calloc(count, sizeof *kept);
#pragma omp target enter data map(to : kept[0:count])
  library_factor = factor;
#pragma omp target update to(library_factor)
#pragma omp target map(tofrom : a[0:count])
  for (int i = 0; i < count; i++)
    a[i] *= library_factor;
}
