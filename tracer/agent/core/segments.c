#include "agent.h"

uint64_t this_segment;

static int holds;

void hold_segment(void) { NEXT(holds); }
void release_segment(void) { __atomic_sub_fetch(&holds, LOAD(holds) > 0, __ATOMIC_RELAXED); }
