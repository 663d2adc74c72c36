/* Connections to offtrace. They are opened for one exchange: programs close descriptors that
 * they do not know. */
#pragma once
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Connects to the abstract socket of this name, which has under 100 bytes, or returns -1. */
static inline int open_channel(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    int channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (channel >= 0 && TEMP_FAILURE_RETRY(connect(channel, (void *)&address, size)) != 0) {
        close(channel);
        return -1;
    }
    return channel;
}

static inline void send_all(int channel, const void *data, size_t size)
{
    for (ssize_t sent; size; data = (const char *)data + sent, size -= sent)
        if ((sent = TEMP_FAILURE_RETRY(send(channel, data, size, MSG_NOSIGNAL))) <= 0)
            return;
}
