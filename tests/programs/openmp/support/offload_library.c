// Not a test: the shared library that dlopen_library.c loads.
#pragma omp begin declare target
int library_factor;
#pragma omp end declare target

void library_scale(int *a, int count, int factor) {
  library_factor = factor;
#pragma omp target update to(library_factor)
#pragma omp target map(tofrom : a[0:count])
  for (int i = 0; i < count; i++)
    a[i] *= library_factor;
}
