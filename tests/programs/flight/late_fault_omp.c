// The OpenMP twin of late_fault.c. -DFIXED cures it.
// Build flags: -lm
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { N = 1024, BATCH = 100 };

int main(int argc, char **argv)
{
    float *u = calloc(N, sizeof *u), *forcing = calloc(N, sizeof *forcing);
    srand(getpid());
    int bad = argc > 1 ? atoi(argv[1]) : 20000 + rand() % 10000;
    printf("bad step %d\n", bad);
    fflush(stdout);
#pragma omp target data map(to : u[:N], forcing[:N])
    for (int step = 0; step < bad + BATCH; step++) {
        for (int i = 0; i < N; i++)
            forcing[i] = rand() / (float)RAND_MAX;
        if (step == bad)
            forcing[37] = -1;
#pragma omp target update to(forcing[:N])
#pragma omp target teams distribute parallel for num_teams(1)
        for (int i = 0; i < N; i++) {
            float f = forcing[i];
#ifdef FIXED
            f = f < 0 ? 0 : f;
#endif
            u[i] = 0.5f * u[i] + sqrtf(f);
        }
        if (step % BATCH < BATCH - 1)
            continue;
#pragma omp target update from(u[:N])
        if (u[37] != u[37])
            abort();
    }
    free(u);
    free(forcing);
}
