/* target LAUNCHES: runs an OpenMP target region with two small maps, and prints the seconds. */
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

int main(int argc, char **argv)
{
    int launches = argc == 2 ? atoi(argv[1]) : 0, steps[ITEMS], sums[ITEMS] = {0};
    for (int i = 0; i < ITEMS; i++)
        steps[i] = i;
    add(steps, sums); /* loads the image */
    double start = omp_get_wtime();
    for (int i = 0; i < launches; i++)
        add(steps, sums);
    printf("%.9f\n", omp_get_wtime() - start);
    return sums[1] != launches + 1;
}
