#include "rules.h"

enum { PLANAR_BITS = 2, REMEMBERED_PLANS = 4096 };

/* The plan, then its two bits. Plans count up, so only very old ones are forgotten. */
static uint64_t plan_layouts[REMEMBERED_PLANS];

static inline bool is_planar(unsigned layout)
{
    return layout == CLFFT_COMPLEX_PLANAR || layout == CLFFT_HERMITIAN_PLANAR;
}

void remember_layouts(uint64_t plan, unsigned input, unsigned output)
{
    STORE(plan_layouts[plan % REMEMBERED_PLANS],
          plan << PLANAR_BITS | is_planar(input) * PLANAR_INPUT | is_planar(output) * PLANAR_OUTPUT);
}

size_t buffers_of(uint64_t plan, unsigned side)
{
    uint64_t known = LOAD(plan_layouts[plan % REMEMBERED_PLANS]);
    return known >> PLANAR_BITS == plan && known & side ? 2 : 1;
}
