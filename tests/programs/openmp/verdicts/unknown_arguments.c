// A recorder must get right: launch arguments of a version that it does not
// know. LLVM 22 reads them as its own, but a recorder must not guess.
#include "../runtime.h"

int __tgt_target_kernel(location_t *, int64_t, TEAMS, void *, kernel_args_t *);

KERNEL(nothing, void *environment) { (void)environment; }

int main(void) {
  kernel_args_t args = {.version = 99, .teams = {1}, .threads = {1}};
  CHECK(__tgt_target_kernel(NULL, DEFAULT_DEVICE, 1, 1, KEY(nothing), &args) == 0);
}
