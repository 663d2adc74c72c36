/* Names each SIGINT, SIGTERM and SIGUSR1 that it gets, and ends at SIGUSR2. */
#include <signal.h>
#include <stdio.h>

int main(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    for (int *number = (int[]){SIGINT, SIGTERM, SIGUSR1, SIGUSR2, 0}; *number; number++)
        sigaddset(&wanted, *number);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    for (int number = 0; number != SIGUSR2; sigwait(&wanted, &number)) {
        printf("%d\n", number);
        fflush(stdout);
    }
    return 0;
}
