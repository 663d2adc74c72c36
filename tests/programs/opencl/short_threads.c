/* 300 threads, ten at a time, that each make a few calls and end. A recorder must keep the last
 * calls of a thread that has gone, and not run out of whatever it sets aside for each.
 */
#include "support.h"

enum { WAVES = 30, AT_ONCE = 10 };

static void *work(void *dev)
{
    check_round_trip(dev);
    return NULL;
}

int main(void)
{
    Device dev = open_device();
    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            threads[i] = start_thread(work, &dev);
        for (int i = 0; i < AT_ONCE; i++)
            join_thread(threads[i]);
    }
    close_device(&dev);
    return 0;
}
