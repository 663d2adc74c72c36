// mapping_faults MODE [fixed]: one fault of OpenMP's mappings, or its mended twin.
#include "../check.h"
#include <unistd.h>

#pragma omp begin declare target
int factor = 1;
#pragma omp end declare target

static int fixed, *x, *y;

static void overrun(void) {
  int n = N - 1 + fixed;
#pragma omp target teams distribute parallel for map(y[0 : n])
  for (int i = 0; i < N; i++)
    y[i] = i;
}

static void raw_overrun(void) {
  int device = omp_get_default_device(), *raw = omp_target_alloc(N * sizeof *raw, device);
  int first = fixed - 1;
#pragma omp target is_device_ptr(raw)
  for (int i = first; i < N; i++)
    raw[i] = i;
  omp_target_memcpy(y, raw, N * sizeof *raw, 0, 0, omp_get_initial_device(), device);
  if (fixed) // the allocator would notice the damage, and abort
    omp_target_free(raw, device);
}

static void long_map(void) {
  int n = fixed ? N : N + 4, first;
#pragma omp target map(to : x[0 : n]) map(from : first)
  first = x[0];
}

static void split(void) {
  int *u = x, first = fixed ? N : N / 2;
  unsigned sum = 0;
#pragma omp target data map(to : u[0 : first])
#pragma omp target data map(to : u[N / 2 : N / 2])
#pragma omp target map(sum)
  for (int i = 0; i < N; i++)
    sum += u[i];
}

static void never_sent(void) {
#pragma omp target data map(from : y[0 : N])
  {
#pragma omp target update to(y[0 : N]) if (fixed)
#pragma omp target map(to : x[0 : N]) map(alloc : y[0 : N])
    for (int i = 0; i < N; i++)
      y[i] += x[i];
  }
}

static void clobber(void) {
#pragma omp target data map(from : y[0 : N])
  {
#pragma omp target update to(y[0 : N]) if (fixed)
#pragma omp target map(alloc : y[0 : N])
    for (int i = 0; i < N / 2; i++)
      y[i] = i;
  }
}

static void never_fetched(void) {
#pragma omp target data map(to : y[0 : N])
  {
#pragma omp target map(to : x[0 : N], y[0 : N])
    for (int i = 0; i < N; i++)
      y[i] += x[i];
#pragma omp target update from(y[0 : N]) if (fixed)
  }
}

static void overwritten(void) {
#pragma omp target data map(y[0 : N])
  for (int step = 0; step < 2; step++) {
#pragma omp target map(y[0 : N])
    for (int i = 0; i < N; i++)
      y[i]++;
#pragma omp target update from(y[0 : N]) if (fixed)
    y[0] = step;
#pragma omp target update to(y[0 : N])
  }
}

static void not_updated(void) {
#pragma omp target data map(to : x[0 : N])
  {
    x[7]++;
#pragma omp target update to(x[0 : N]) if (fixed)
#pragma omp target map(to : x[0 : N]) map(from : y[0 : N])
    for (int i = 0; i < N; i++)
      y[i] = 2 * x[i];
  }
}

static void global_not_updated(void) {
  factor = 3;
#pragma omp target update to(factor) if (fixed)
#pragma omp target map(y[0 : N])
  for (int i = 0; i < N; i++)
    y[i] *= factor;
}

static void unmapped(void) {
  int *unused = random_array(1), *from = x, n = fixed ? N : 0;
#pragma omp target data map(to : from[0 : n])
#pragma omp target parallel for map(y[0 : N])
  for (int i = 0; i < N; i++)
    y[i] += !y[i] ? *unused : from[i];
}

static void shallow(void) {
  struct {
    int n, *data;
  } list = {N, x};
#pragma omp target data map(to : list, list.data[0 : N]) if (fixed)
#pragma omp target map(to : list) map(y[0 : N])
  for (int i = 0; i < list.n; i++)
    y[i] += list.data[i];
}

static void conflict(void) {
#pragma omp target enter data map(to : y[0 : N / 2])
#pragma omp target exit data map(delete : y[0 : N / 2]) if (fixed)
#pragma omp target map(y[0 : N])
  for (int i = 0; i < N; i++)
    y[i]++;
}

static void not_a_number(void) {
  double ratio = fixed;
#pragma omp target map(ratio)
  ratio /= ratio;
}

static void null_pointer(void) {
  int *nowhere = fixed ? y : NULL, *unused = x;
#pragma omp target map(y[0 : N])
  {
    y[0] += y[0] ? 1 : *unused;
    nowhere[y[0] % N] = 1;
  }
}

// The program dies inside the launch, so the trace does not say what that mapped.
static void fatal_overrun(void) {
  int n = fixed ? N : 1 << 19;
#pragma omp target map(y[0 : N])
  for (int i = 0; i < n; i++)
    y[i] = -i;
}

static void endless(void) {
  volatile int is_done = fixed;
  ualarm(300000 * !fixed, 0);
#pragma omp target map(is_done)
  while (!is_done)
    continue;
}

#define MODE(name) {#name, name}

static const struct {
  const char *name;
  void (*run)(void);
} modes[] = {
    MODE(long_map), // before the overruns damage the heap
    MODE(overrun),      MODE(raw_overrun),   MODE(split),       MODE(never_sent),
    MODE(clobber),      MODE(never_fetched), MODE(overwritten), MODE(not_updated),
    MODE(unmapped),     MODE(shallow),       MODE(conflict),    MODE(global_not_updated),
    MODE(not_a_number), MODE(null_pointer),  MODE(endless),     MODE(fatal_overrun),
};

// MODE is a list of names with commas between them, or "all".
int main(int argc, char **argv) {
  char wanted[256], name[32];
  snprintf(wanted, sizeof wanted, ",%s,", argv[1]);
  fixed = argc > 2;
  for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
    snprintf(name, sizeof name, ",%s,", modes[i].name);
    x = random_array(N), y = random_array(N);
    if (strstr(wanted, name) || !strcmp(argv[1], "all"))
      modes[i].run();
  }
}
