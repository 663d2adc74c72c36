/* For LD_PRELOAD: stops the process for 6 s, as a batch system may, inside the call with which Frida
 * starts its thread. That call allocates, and is the first to do so under ptrace. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void *__libc_calloc(size_t count, size_t size);

static bool is_traced(void)
{
    char status[512] = "";
    int file = open("/proc/thread-self/status", O_RDONLY);
    bool has_read = read(file, status, sizeof status - 1) > 0;
    close(file);
    return has_read && !strstr(status, "TracerPid:\t0\n");
}

void *calloc(size_t count, size_t size)
{
    static bool has_stopped;
    if (!has_stopped && is_traced()) {
        has_stopped = true;
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGCONT}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 6}, NULL);
        raise(SIGSTOP);
    }
    return __libc_calloc(count, size);
}
