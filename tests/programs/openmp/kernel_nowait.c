// A recorder must get right: the launch call with dependences, which no current
// compiler emits. Version 3 of the arguments adds a leading kernel parameter.
#include "runtime.h"

int __tgt_target_kernel_nowait(location_t *, int64_t, TEAMS, void *,
                               kernel_args_t *, DEPS);

KERNEL(triple, void *environment, int *a) {
  (void)environment;
  for (int i = 0; i < N; i++)
    a[i] *= 3;
}

int main(void) {
  int a[N], old[N];
  fill_both(a, old, N);
  kernel_args_t args = {.version = 3,
                        .count = 1,
                        .bases = (void *[]){a},
                        .begins = (void *[]){a},
                        .sizes = (int64_t[]){sizeof a},
                        .types = (int64_t[]){PARAM | TO | FROM},
                        .teams = {1},
                        .threads = {1}};
  CHECK(__tgt_target_kernel_nowait(NULL, DEFAULT_DEVICE, 1, 1, KEY(triple),
                                   &args, NO_DEPS) == 0);
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
