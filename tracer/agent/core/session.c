/* Joins the recorder's session, and gives each thread a ring in it. */
#include "agent.h"
#include "channel.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static Session no_session;
Session *session = &no_session, *home = &no_session;
uint64_t invitations_seen;
__thread Thread *this_thread;

static char recorder_name[100];
static uint32_t this_process, parent_process;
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

/* Gives the recorder a moment. False if there is no point in waiting. */
bool wait_for_recorder(Session *s)
{
    if (LOAD(s->recorder_life[0]) & FUTEX_OWNER_DIED)
        s->armed = s->active = s->listening = 0;
    if (!LOAD(s->listening))
        return false;
    ring_doorbell(s);
    nap(20000);
    return true;
}

static Thread *ring_at(Session *s, size_t index)
{
    return (Thread *)((uint8_t *)s + SESSION_BYTES + index * RING_BYTES);
}

static Thread *take_free_ring(Session *s)
{
    for (bool some_will_be_freed = true; some_will_be_freed;) {
        some_will_be_freed = false;
        for (uint32_t index = 0; index < s->ring_count; index++) {
            Thread *t = ring_at(s, index);
            uint32_t state = RING_FREE;
            if (__atomic_compare_exchange_n(&t->control.state, &state, RING_CLAIMED, false,
                                            __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
                for (uint32_t used; (used = LOAD(s->rings_used)) <= index;)
                    __sync_val_compare_and_swap(&s->rings_used, used, index + 1);
                return t;
            }
            some_will_be_freed |= LOAD(t->control.life[0]) & FUTEX_OWNER_DIED;
        }
        some_will_be_freed = some_will_be_freed && wait_for_recorder(s);
    }
    return NULL;
}

static void hold_until_thread_ends(void *life)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life, &kind);
    pthread_mutex_lock(life);
}

/* The recorder has zeroed the ring's control area. */
Thread *claim_ring(void)
{
    Session *s = session;
    Thread *t = this_thread;
    /* What a runtime does for a call of an earlier session is no call of the program's. */
    if (t && (t->writing || t->nesting.in_runtime))
        return NULL;
    if (!(t = take_free_ring(s))) {
        NEXT(s->lost_calls);
        return NULL;
    }
    hold_until_thread_ends(t->control.life);
    t->session = s;
    t->at = t->stop = payload_of(t);
    t->control.process = this_process;
    t->control.pid = getpid();
    t->control.tid = thread_id();
    STORE(t->control.state, RING_OPEN);
    refill(t);
    if (parent_process) {
        begin_fact(t, "fork", 2);
        key_uint(t, "process", this_process);
        key_uint(t, "parent", parent_process);
        end_aside(t);
    }
    return this_thread = t;
}

static void become_child(void)
{
    /* A fork from a callback returns through wrappers that hold the parent's ring. They go on
     * writing into a private copy that nobody reads. */
    Thread *t = this_thread, copy;
    if (t && t->nesting.depth) {
        copy = *t;
        copy.session = &no_session;
        if (mmap(t, RING_BYTES, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
                 -1, 0) == t)
            *t = copy;
    }
    this_thread = NULL;
    state_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    parent_process = this_process;
    this_process = NEXT(session->processes);
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(lock_state, unlock_state, become_child);
}

typedef struct {
    uint64_t cycles;
    int64_t ns;
} Moment;

/* Of several readings of both clocks, the one that was disturbed least. */
static Moment read_both_clocks(void)
{
    Moment best = {0, 0};
    uint64_t shortest = UINT64_MAX;
    for (int attempt = 0; attempt < 32; attempt++) {
        uint64_t before = read_cycle_counter();
        int64_t ns = monotonic_ns();
        uint64_t taken = read_cycle_counter() - before;
        if (taken < shortest) {
            shortest = taken;
            best = (Moment){before + taken / 2, ns};
        }
    }
    return best;
}

static void calibrate_clock(Session *s)
{
    Moment first = read_both_clocks();
    nap(2000000);
    Moment last = read_both_clocks();
    uint64_t scale = ((unsigned __int128)(last.ns - first.ns) << 32) / (last.cycles - first.cycles);
    __sync_val_compare_and_swap(&s->clock_scale, 0, scale);
    int64_t offset = last.ns - s->origin_ns - scale_cycles(last.cycles, LOAD(s->clock_scale));
    __sync_val_compare_and_swap(&s->clock_offset, 0, offset);
}

/* A request is its name and then its keys and values, each ended by a NUL. */
static int send_request(const char *recorder, const char *name, const char *const *words)
{
    int channel = open_channel(recorder);
    if (channel < 0)
        return -1;
    send_all(channel, name, strlen(name) + 1);
    for (; words && *words; words++)
        send_all(channel, *words, strlen(*words) + 1);
    shutdown(channel, SHUT_WR);
    return channel;
}

static int receive_descriptor(int channel)
{
    char byte;
    int descriptor = -1;
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof descriptor)];
    struct iovec body = {&byte, 1};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = room,
                             .msg_controllen = sizeof room};
    if (TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC)) == 1
        && CMSG_FIRSTHDR(&message))
        memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof descriptor);
    return descriptor;
}

/* Threads may still be writing into their rings, so only the address space behind those goes. */
static void leave_session(Session *s)
{
    enum { BEING_CLAIMED = 4 };
    if (s == home)
        return;
    s->armed = s->active = s->listening = 0;
    size_t kept = LESSER(s->rings_used + BEING_CLAIMED, s->ring_count);
    munmap(ring_at(s, kept), (s->ring_count - kept) * RING_BYTES);
}

/* Returns 0 or an error number. */
static int join_session(const char *name)
{
    int channel = send_request(name, "memory", NULL);
    if (channel < 0)
        return ECONNREFUSED;
    int memory = receive_descriptor(channel);
    close(channel);
    struct stat about;
    if (fstat(memory, &about) != 0)
        return ECONNREFUSED;
    Session *s = mmap(NULL, about.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    close(memory);
    if (s == MAP_FAILED)
        return ENOMEM;
    madvise(s, about.st_size, MADV_DONTDUMP);
    if (s->use_cycle_counter && !LOAD(s->clock_offset))
        calibrate_clock(s);
    leave_session(session);
    unnumber_objects();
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

void put_service_note(Thread *t, const char *service, const char *const *question)
{
    char *note = NULL, part[PAGE];
    size_t size = 0;
    FILE *collected = open_memstream(&note, &size);
    int channel = send_request(recorder_name, service, question);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(channel, part, sizeof part))) > 0;)
        fwrite(part, 1, got, collected);
    close(channel);
    fclose(collected);
    /* The answer starts with its length: half a note would spoil the record. */
    uint64_t promised = 0;
    if (size > sizeof promised)
        memcpy(&promised, note, sizeof promised);
    if (promised && promised == size - sizeof promised) {
        t->flags |= HAS_NOTES;
        put_raw(t, note + sizeof promised, promised);
    } else {
        put_gap(t, "the recorder did not answer the request for %s", service);
    }
    free(note);
}
