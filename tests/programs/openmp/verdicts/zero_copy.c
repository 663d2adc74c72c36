// What ROCm does by itself on an APU: maps copy nothing, and kernels use the host's memory.
#include "../check.h"

// An offload entry asks for it here.
__asm__(".pushsection llvm_offload_entries, \"aw\"\n"
        ".balign 8\n"
        ".quad 0\n"
        ".short 1, 1\n"
        ".long 0x10\n"          // `requires`
        ".quad 0, name, 0, 0x20, 0\n" // OMPX_REQ_AUTO_ZERO_COPY
        ".section .rodata\n"
        "name: .asciz \".requires\"\n"
        ".popsection");

int main(void) {
  int *y = random_array(N), first = y[0];
#pragma omp target enter data map(to : y[0 : N])
  for (int round = 0; round < 3; round++) {
#pragma omp target
    y[0]++;
  }
  CHECK(y[0] == first + 3);
}
