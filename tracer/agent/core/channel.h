/* Connections to the recorder and the injector. Each is opened for one exchange, since programs
 * close descriptors that they do not know. */
#pragma once
#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "timeout.h"

typedef struct {
    int socket; /* -1 if the connection failed */
    Timeout timeout;
} Channel;

/* Repeats a socket call until it gets somewhere, fails, or the channel times out. */
#define RETRY(channel, call)                                                               \
    ({                                                                                     \
        ssize_t result_;                                                                   \
        while ((result_ = (call)) < 0 && (errno == EINTR || errno == EAGAIN)               \
               && !has_expired(&(channel)->timeout))                                       \
            continue;                                                                      \
        result_;                                                                           \
    })

/* Connects to the abstract socket of this name, which has under 100 bytes. */
static inline Channel open_channel(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    Channel channel = {socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), {0}};
    struct timeval tick = {0, TICK_NS / 1000};
    setsockopt(channel.socket, SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick);
    setsockopt(channel.socket, SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof tick);
    if (RETRY(&channel, connect(channel.socket, (void *)&address, size)) != 0) {
        close(channel.socket);
        channel.socket = -1;
    }
    struct ucred peer = {0};
    getsockopt(channel.socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    channel.timeout.peer = peer.pid;
    return channel;
}

static inline void send_all(Channel *channel, const void *data, size_t size)
{
    for (ssize_t sent; size; data = (const char *)data + sent, size -= sent)
        if ((sent = RETRY(channel, send(channel->socket, data, size, MSG_NOSIGNAL))) <= 0)
            return;
}

static inline ssize_t receive(Channel *channel, void *data, size_t size)
{
    return RETRY(channel, recv(channel->socket, data, size, 0));
}
