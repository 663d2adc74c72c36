// A seeded walk through data calls and launches whose items share a few blocks.
#include "../runtime.h"

enum { BLOCKS = 4, LENGTH = N / BLOCKS, CALLS = 400, MOST_ITEMS = 4 };
enum { ALWAYS = 0x4, DELETE = 0x8 };
enum { BEGIN, END, UPDATE, LAUNCH };

void __tgt_target_data_begin(int64_t, MAPS), __tgt_target_data_end(int64_t, MAPS);
void __tgt_target_data_update(int64_t, MAPS), __tgt_rtl_init(void), __tgt_rtl_deinit(void);
int __tgt_target(int64_t, void *, MAPS);

KERNEL(nothing, void) {}

static int a[N];

static int one_in(int count) { return rand() % count == 0; }

int main(void) {
  srand(1);
  for (int call = 0; call < CALLS; call++) {
    if (call == CALLS / 2) { // from here on the recorder asks the runtime what is mapped
      __tgt_rtl_init();
      __tgt_rtl_deinit();
    }
    int kind = one_in(4) ? END : rand() % 4, count = 1 + rand() % MOST_ITEMS, listed = 0;
    void *starts[MOST_ITEMS];
    int64_t sizes[MOST_ITEMS], types[MOST_ITEMS];
    for (int i = 0; i < count; i++) {
      int block = rand() % BLOCKS, *start = a + block * LENGTH;
      int enters = kind == BEGIN || kind == LAUNCH;
      int is_new = enters && !(listed >> block & 1) && !omp_target_is_present(start, 0);
      int skipped = is_new || one_in(2) ? 0 : rand() % (LENGTH / 2);
      listed |= 1 << block;
      starts[i] = start + skipped;
      sizes[i] = (!is_new && one_in(6) ? 0 : LENGTH - skipped) * sizeof *a;
      types[i] = kind == UPDATE ? (one_in(2) ? TO : FROM) : rand() % 4 | one_in(8) * ALWAYS;
      types[i] |= is_new * TO | (kind == END && one_in(8)) * DELETE;
    }
    fill(a, N);
    if (kind == LAUNCH)
      CHECK(!__tgt_target(0, KEY(nothing), count, starts, starts, sizes, types));
    else
      (kind == BEGIN ? __tgt_target_data_begin
       : kind == END ? __tgt_target_data_end
                     : __tgt_target_data_update)(0, count, starts, starts, sizes, types);
  }
}
