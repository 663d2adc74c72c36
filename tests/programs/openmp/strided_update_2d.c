// A recorder must get right: a strided update in two dimensions, with offsets.
// Runtimes disagree on which elements move, so this accepts any choice; a
// replay must make the same one.
#include "check.h"

enum { SIDE = 16 };

int main(void) {
  int m[SIDE][SIDE], old[SIDE][SIDE], moved = 0;
  for (int r = 0; r < SIDE; r++)
    fill_both(m[r], old[r], SIDE);
#pragma omp target data map(to : m)
  {
#pragma omp target
    for (int r = 0; r < SIDE; r++)
      for (int c = 0; c < SIDE; c++)
        m[r][c] *= 3;
#pragma omp target update from(m[1:3:2][2:3:2])
  }
  for (int r = 0; r < SIDE; r++)
    for (int c = 0; c < SIDE; c++) {
      CHECK(m[r][c] == old[r][c] || m[r][c] == 3 * old[r][c]);
      moved += m[r][c] != old[r][c];
    }
  CHECK(moved > 0 && moved <= 9);
}
