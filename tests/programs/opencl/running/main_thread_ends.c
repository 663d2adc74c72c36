/* It needs no device. The process ends with the last of its threads, which is not the main one. */
#include "support.h"
#include "../../rounds.h"

static void *linger(void *main_thread)
{
    join_thread((pthread_t)main_thread);
    fputs("flushed by exit", stderr);
    return NULL;
}

int main(void)
{
    setvbuf(stderr, NULL, _IOFBF, 0);
    start_thread(linger, (void *)pthread_self());
    while (next_round())
        continue;
    pthread_exit(NULL);
}
