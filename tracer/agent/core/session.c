/* Joins the recorder's session, waits for the recorder, and sends it requests. */
#include "agent.h"
#include "channel.h"

#include <linux/futex.h>
#include <sys/mman.h>

static Session no_session;
Session *session = &no_session, *home = &no_session;
uint64_t invitations_seen;
uint32_t this_process, parent_process;

static char recorder_name[100];
static pid_t recorder;
static pthread_mutex_t state_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void lock_state(void) { pthread_mutex_lock(&state_lock); }
void unlock_state(void) { pthread_mutex_unlock(&state_lock); }

void ring_doorbell(Session *s)
{
    if (!__atomic_exchange_n(&s->doorbell, 1, __ATOMIC_SEQ_CST))
        system_call(SYS_futex, (long)&s->doorbell, FUTEX_WAKE, 1, 0);
}

void nap(long nanoseconds)
{
    struct timespec time = {0, nanoseconds};
    system_call(SYS_nanosleep, (long)&time, 0, 0, 0);
}

static void end_session(Session *s) { s->armed = s->active = s->listening = s->timing = 0; }

/* Ends the recording for all processes. The recorder, if it ever goes on, adds the gap. */
static void abandon(Session *s, const Timeout *timeout)
{
    STORE(s->abandoned, found_stopped(timeout) ? RECORDER_STOPPED : RECORDER_STALLED);
    end_session(s);
}

bool wait_for_recorder(Session *s, Timeout *timeout)
{
    timeout->peer = recorder;
    if (LOAD(s->recorder_life[0]) & FUTEX_OWNER_DIED)
        end_session(s);
    if (!LOAD(s->listening))
        return false;
    if (has_expired(timeout))
        abandon(s, timeout);
    ring_doorbell(s);
    nap(400000); /* a full ring is milliseconds of work, and each ring of the bell costs some more */
    return true;
}

static void become_child(void)
{
    state_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    /* A fork from a callback returns through wrappers that write to the parent's ring. */
    Thread *t = this_thread;
    if (t && t->nesting.depth) {
        make_ring_private(t);
        t->session = t->is_private ? &no_session : t->session;
    }
    this_thread = NULL;
    parent_process = this_process;
    this_process = NEXT(session->processes);
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(lock_state, unlock_state, become_child);
}

/* A request is its name and then its keys and values, each ended by a NUL. Bytes may follow, after
 * an empty key. */
static Channel send_request(const char *address, const char *name, const char *const *words,
                            const void *data, size_t size)
{
    Channel channel = open_channel(address);
    send_all(&channel, name, strlen(name) + 1);
    for (; words && *words; words++)
        send_all(&channel, *words, strlen(*words) + 1);
    send_all(&channel, "", size > 0);
    send_all(&channel, data, size);
    shutdown(channel.socket, SHUT_WR);
    return channel;
}

static int receive_descriptor(Channel *channel)
{
    char byte;
    int descriptor = -1;
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof descriptor)];
    struct iovec body = {&byte, 1};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = room,
                             .msg_controllen = sizeof room};
    if (RETRY(channel, recvmsg(channel->socket, &message, MSG_CMSG_CLOEXEC)) == 1 && CMSG_FIRSTHDR(&message))
        memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof descriptor);
    return descriptor;
}

/* Returns 0 or an error number. An earlier session stays mapped: threads may be writing to it. */
static int join_session(const char *name)
{
    Channel channel = send_request(name, "memory", NULL, NULL, 0);
    int memory = receive_descriptor(&channel);
    close(channel.socket);
    if (memory < 0)
        return was_given_up(&channel.timeout) ? ETIMEDOUT : ECONNREFUSED;
    Session *s = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    close(memory);
    if (s == MAP_FAILED)
        return ENOMEM;
    madvise(s, SESSION_BYTES, MADV_DONTDUMP); /* the rings' mappings inherit this */
    if (s->use_cycle_counter && !LOAD(s->clock_offset))
        calibrate_clock(s);
    if (session != home)
        end_session(session);
    recorder = channel.timeout.peer;
    unnumber_objects();
    forget_labels();
    join_segments(s);
    snprintf(recorder_name, sizeof recorder_name, "%s", name);
    parent_process = 0;
    this_process = NEXT(s->processes);
    STORE(session, s);
    return 0;
}

EXPORTED int offtrace_connect(const char *name)
{
    lock_state();
    int error = home == &no_session ? join_session(name) : EALREADY;
    if (!error)
        STORE(home, session);
    unlock_state();
    return error;
}

void accept_invitation(void)
{
    if (this_thread && (this_thread->writing || this_thread->nesting.depth))
        return;
    int error = errno;
    lock_state();
    uint64_t invitations = LOAD(home->invitations);
    char name[sizeof home->invitation + 1] = "";
    memcpy(name, home->invitation, sizeof home->invitation);
    bool joined = invitations != invitations_seen && strcmp(name, recorder_name) != 0
                  && join_session(name) == 0;
    STORE(invitations_seen, invitations);
    unlock_state();
    if (joined)
        announce_all();
    errno = error;
}

Answer ask_recorder(Session *s, const char *service, const char *const *question, const void *data, size_t size)
{
    Answer answer = {0};
    char part[PAGE];
    FILE *collected = open_memstream(&answer.bytes, &answer.size);
    Channel channel = send_request(recorder_name, service, question, data, size);
    for (ssize_t got; (got = receive(&channel, part, sizeof part)) > 0;)
        fwrite(part, 1, got, collected);
    close(channel.socket);
    if (was_given_up(&channel.timeout))
        abandon(s, &channel.timeout);
    fclose(collected);
    /* The answer starts with its length, since half of it would be worse than none. */
    uint64_t length;
    if (answer.size >= sizeof length && memcpy(&length, answer.bytes, sizeof length)
        && length == answer.size - sizeof length)
        return (Answer){memmove(answer.bytes, answer.bytes + sizeof length, length), length};
    free(answer.bytes);
    return (Answer){0};
}

void put_service_note(Thread *t, const char *service, const char *const *question)
{
    Answer note = ask_recorder(t->session, service, question, NULL, 0);
    if (note.size) {
        t->flags |= HAS_NOTES;
        put_raw(t, note.bytes, note.size);
    } else {
        put_gap(t, "the recorder did not answer the request for %s", service);
    }
    free(note.bytes);
}
