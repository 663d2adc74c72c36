// Asks for what ROCm turns on by itself on an MI300A: maps then allocate and copy nothing.
#include "../openmp/runtime.h"

enum { REQUIRES = 0x10, AUTO_ZERO_COPY = 0x20 };

__attribute__((used, aligned(8), section(ENTRY_SECTION))) const entry_t requirement = {
    ENTRY_HEADER.flags = REQUIRES, .name = ".requires", .data = AUTO_ZERO_COPY};

int main(void) {
  int *values = random_array(N);
#pragma omp target data map(tofrom : values[0 : N])
#pragma omp target
  values[0]++;
}
