/* For LD_PRELOAD: holds up the call with which Frida starts its thread, as a machine that is far
 * too busy does. That call allocates, and is the first to do so under ptrace. */
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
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
    static bool has_slept;
    if (!has_slept && is_traced()) {
        has_slept = true;
        sleep(6);
    }
    return __libc_calloc(count, size);
}
