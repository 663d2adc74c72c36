// A recorder must get right: the program starts and stops the runtime itself,
// on top of the start that came with its image. Mapped data outlives that.
#include "runtime.h"

void __tgt_rtl_init(void);
void __tgt_rtl_deinit(void);
void __tgt_init_all_rtls(void);
void __tgt_register_requires(int64_t);

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
  __tgt_rtl_init();
  __tgt_init_all_rtls();
#pragma omp target enter data map(to : a)
  __tgt_rtl_deinit();

  // 1 means no requirements. LLVM 22 only prints that the call is obsolete.
  QUIETLY(__tgt_register_requires(1));

#pragma omp target
  for (int i = 0; i < N; i++)
    a[i] *= 3;
#pragma omp target exit data map(from : a)
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
