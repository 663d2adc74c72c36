/* arguments PLATFORM CALLS THREADS: each thread sets an argument of its own kernel CALLS times.
 * Prints the seconds that the slowest took. */
#include "bench.h"

#include <pthread.h>

enum { MOST_THREADS = 64 };

static long calls;
static pthread_barrier_t start_line;

static void *set_arguments(void *kernel)
{
    pthread_barrier_wait(&start_line);
    for (int step = 0; step < calls; step++)
        SET_ARG(kernel, 1, step);
    return NULL;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    Device dev = open_platform(argv[1]);
    calls = atol(argv[2]);
    int count = atoi(argv[3]);
    EXPECT(count <= MOST_THREADS);
    pthread_t threads[MOST_THREADS];
    pthread_barrier_init(&start_line, NULL, count + 1);
    for (int i = 0; i < count; i++)
        EXPECT(pthread_create(&threads[i], NULL, set_arguments, build_adder(&dev)) == 0);
    double start = seconds_now();
    pthread_barrier_wait(&start_line);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%.9f\n", seconds_now() - start);
}
