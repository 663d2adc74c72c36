/* Spreads heat over a plate that stays on the device, and prints how warm its middle gets.
 *
 *   clang-22 -O2 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu heat.c -o heat
 *   offtrace record -- ./heat
 */
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 64, CELLS = SIDE * SIDE, ROUNDS = 4, STEPS = 100 };

static void step(const double *now, double *next)
{
#pragma omp target teams distribute parallel for collapse(2) map(to : now[0:CELLS]) \
    map(tofrom : next[0:CELLS])
    for (int y = 1; y < SIDE - 1; y++)
        for (int x = 1; x < SIDE - 1; x++) {
            int at = y * SIDE + x;
            next[at] = (now[at - 1] + now[at + 1] + now[at - SIDE] + now[at + SIDE]) / 4;
        }
}

int main(void)
{
    double *plate = calloc(CELLS, sizeof *plate), *spare = calloc(CELLS, sizeof *spare);
    if (!plate || !spare)
        return 1;
    for (int x = 0; x < SIDE; x++)
        plate[x] = spare[x] = 100;

#pragma omp target data map(to : plate[0:CELLS], spare[0:CELLS])
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < STEPS; i += 2) {
            step(plate, spare);
            step(spare, plate);
        }
#pragma omp target update from(plate[0:CELLS])
        printf("after %d steps: %.4f\n", round * STEPS, plate[CELLS / 2 + SIDE / 2]);
    }
    free(plate);
    free(spare);
}
