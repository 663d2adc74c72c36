/* arguments PLATFORM CALLS THREADS [WARM_UP]: each thread sets an argument of its own kernel CALLS
 * times. Prints the seconds that the slowest took. WARM_UP more calls come before the clock starts. */
#include "bench.h"

#include <pthread.h>

enum { MOST_THREADS = 64 };

static long calls, warm_up;
static pthread_barrier_t start_line;

static void *set_arguments(void *kernel)
{
    for (int step = 0; step < warm_up; step++)
        SET_ARG(kernel, 1, step);
    pthread_barrier_wait(&start_line);
    pthread_barrier_wait(&start_line);
    for (int step = 0; step < calls; step++)
        SET_ARG(kernel, 1, step);
    return NULL;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4 || argc == 5);
    Device dev = open_platform(argv[1]);
    calls = atol(argv[2]);
    warm_up = argc == 5 ? atol(argv[4]) : 0;
    int count = atoi(argv[3]);
    EXPECT(count <= MOST_THREADS);
    pthread_t threads[MOST_THREADS];
    pthread_barrier_init(&start_line, NULL, count + 1);
    for (int i = 0; i < count; i++)
        EXPECT(pthread_create(&threads[i], NULL, set_arguments, build_adder(&dev)) == 0);
    pthread_barrier_wait(&start_line);
    double start = seconds_now();
    pthread_barrier_wait(&start_line);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%.9f\n", seconds_now() - start);
}
