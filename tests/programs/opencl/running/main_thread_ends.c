/* It needs no device. The process ends with the last of its threads, which is not the main one. */
#include "support.h"
#include "../../rounds.h"

static void *linger(void *main_thread)
{
    join_thread((pthread_t)main_thread);
    return NULL;
}

int main(void)
{
    start_thread(linger, (void *)pthread_self());
    while (next_round())
        continue;
    pthread_exit(NULL);
}
