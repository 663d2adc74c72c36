/* Calibrates the processor's cycle counter against the system's clock. */
#include "agent.h"

typedef struct {
    uint64_t cycles;
    int64_t ns;
} Reading;

/* Of several readings of both clocks, the one that was disturbed least. */
static Reading read_both_clocks(void)
{
    Reading best = {0, 0};
    uint64_t shortest = UINT64_MAX;
    for (int attempt = 0; attempt < 32; attempt++) {
        uint64_t before = read_cycle_counter();
        int64_t ns = monotonic_ns();
        uint64_t taken = read_cycle_counter() - before;
        if (taken < shortest) {
            shortest = taken;
            best = (Reading){before + taken / 2, ns};
        }
    }
    return best;
}

void calibrate_clock(Session *s)
{
    Reading first = read_both_clocks();
    nap(2000000);
    Reading last = read_both_clocks();
    uint64_t scale = ((unsigned __int128)(last.ns - first.ns) << 32) / (last.cycles - first.cycles);
    __sync_val_compare_and_swap(&s->clock_scale, 0, scale);
    int64_t offset = last.ns - s->origin_ns - scale_cycles(last.cycles, LOAD(s->clock_scale));
    __sync_val_compare_and_swap(&s->clock_offset, 0, offset);
}
