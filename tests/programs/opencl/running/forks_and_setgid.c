/* In each round, a child loads a library and the process sets its group, which every thread must
 * take part in. It has a second thread from the start. */
#include "support.h"
#include "../../rounds.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

static void *sleep_on(void *unused)
{
    for (;;)
        pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, sleep_on, NULL) == 0);
    do {
        int status;
        pid_t child = fork();
        if (!child)
            _exit(!dlopen("libOpenCL.so.1", RTLD_NOW));
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
        EXPECT(setgid(getgid()) == 0);
    } while (next_round());
    return 0;
}
