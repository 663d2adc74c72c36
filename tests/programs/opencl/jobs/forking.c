/* Forks before it opens a device; then the child, and a program that it starts, do the same. */
#include "support.h"
#include <sys/wait.h>

int main(int count, char **words)
{
    pid_t child = count == 1 ? fork() : -1;
    Device dev = open_device();
    check_round_trip(&dev);
    if (!child)
        execl(words[0], words[0], "again", NULL);
    int status = 0;
    EXPECT(child < 0 || waitpid(child, &status, 0) == child);
    return status != 0;
}
