/* For programs that are recorded in mid-run. They work in rounds, and check each one.
 *
 * A program does one round, and prints "round". It does another for each byte of its input, and
 * ends with its input. After a byte "*" it does rounds without pause or print until the next byte.
 */
#pragma once
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline int next_round(void)
{
    static char order;
    if (order == '*' && poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0)
        return 1;
    puts("round");
    fflush(stdout);
    ssize_t got = read(0, &order, 1);
    if (got < 0)
        abort();
    return got;
}
