// A recorder must get right: the eight launch calls of classic Flang and older
// Clang. Their kernels take no leading pointer, and they call each other.
#include "runtime.h"

int __tgt_target(int64_t, void *, MAPS);
int __tgt_target_nowait(int64_t, void *, MAPS, DEPS);
int __tgt_target_teams(int64_t, void *, MAPS, TEAMS);
int __tgt_target_teams_nowait(int64_t, void *, MAPS, TEAMS, DEPS);
int __tgt_target_mapper(location_t *, int64_t, void *, MAPS, NAMES);
int __tgt_target_nowait_mapper(location_t *, int64_t, void *, MAPS, NAMES, DEPS);
int __tgt_target_teams_mapper(location_t *, int64_t, void *, MAPS, NAMES, TEAMS);
int __tgt_target_teams_nowait_mapper(location_t *, int64_t, void *, MAPS, NAMES,
                                     TEAMS, DEPS);
void __kmpc_push_target_tripcount(int64_t, uint64_t);
void __kmpc_push_target_tripcount_mapper(location_t *, int64_t, uint64_t);

KERNEL(axpy, int *y, const int *x, intptr_t scale) {
  for (int i = 0; i < N; i++)
    y[i] += scale * x[i];
}

// Gives each launch inputs of its own and checks its result.
#define LAUNCH(call)                                                           \
  do {                                                                         \
    fill(x, N);                                                                \
    fill_both(y, old, N);                                                      \
    CHECK(call == 0);                                                          \
    CHECK_EACH(N, y[i] == old[i] + scale * x[i]);                              \
  } while (0)

int main(void) {
  int x[N], y[N], old[N];
  intptr_t scale = random_int();
  void *items[] = {y, x, (void *)scale};
  int64_t sizes[] = {sizeof y, sizeof x, sizeof scale};
  int64_t types[] = {PARAM | TO | FROM, PARAM | TO, PARAM | LITERAL};
  location_t *loc = LOCATION(";legacy_launch.c;main;1;1;;");
#define AXPY DEFAULT_DEVICE, KEY(axpy), 3, items, items, sizes, types

  LAUNCH(__tgt_target(AXPY));
  LAUNCH(__tgt_target_nowait(AXPY, NO_DEPS));
  __kmpc_push_target_tripcount(DEFAULT_DEVICE, N);
  LAUNCH(__tgt_target_teams(AXPY, 1, 1));
  LAUNCH(__tgt_target_teams_nowait(AXPY, 1, 1, NO_DEPS));
  LAUNCH(__tgt_target_mapper(loc, AXPY, NO_NAMES));
  LAUNCH(__tgt_target_nowait_mapper(loc, AXPY, NO_NAMES, NO_DEPS));
  __kmpc_push_target_tripcount_mapper(loc, DEFAULT_DEVICE, N);
  LAUNCH(__tgt_target_teams_mapper(loc, AXPY, NO_NAMES, 1, 1));
  LAUNCH(__tgt_target_teams_nowait_mapper(loc, AXPY, NO_NAMES, 1, 1, NO_DEPS));
}
