/* target THREADS: for each number in its input, each thread runs an OpenMP target region with two
 * small maps so many times. Prints the seconds of each such turn. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEMS = 64 };

static void add(const int *steps, int *sums)
{
#pragma omp target teams distribute parallel for map(to : steps[:ITEMS]) map(tofrom : sums[:ITEMS])
    for (int i = 0; i < ITEMS; i++)
        sums[i] += steps[i];
}

/* Nonzero if the result is wrong. */
static int launch(int launches)
{
    int steps[ITEMS], sums[ITEMS] = {0};
    for (int i = 0; i < ITEMS; i++)
        steps[i] = i;
    for (int i = 0; i < launches; i++)
        add(steps, sums);
    return sums[1] != launches;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    int launches, threads = atoi(argv[1]), wrong = launch(1); /* loads the image */
    while (scanf("%d", &launches) == 1) {
        double start = omp_get_wtime();
        if (threads == 1) {
            wrong |= launch(launches);
        } else {
#pragma omp parallel num_threads(threads) reduction(| : wrong)
            wrong |= launch(launches);
        }
        printf("%.9f\n", omp_get_wtime() - start);
        /* Idle threads would spin for 200 ms, which is another program's turn. */
        omp_pause_resource(omp_pause_soft, omp_get_initial_device());
        fflush(stdout);
    }
    return wrong;
}
