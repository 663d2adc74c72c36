/* A segment is a stretch of a process's calls that replays on its own, since a snapshot gives it
 * all older state. An ordinary recording is one segment, and one with `--last` is a series, of
 * which the recorder keeps the newest. In the trace, each segment is a process of its own.
 *
 * State that says "the trace has this already" must be keyed by the segment.
 */
#pragma once

/* Counts from 1 in each process, through all its sessions. */
extern uint64_t this_segment;

/* No segment ends between these two, as a snapshot would disturb the program there. */
void hold_segment(void);
void release_segment(void);

/* The rest is for a session that `rolls`. */
static inline bool rolls(const Thread *t) { return unlikely(t->session->rolls); }

void join_segments(Session *s);
/* Makes the thread's next records part of the process's current segment. */
void follow_segment(Thread *t);
/* The number that the recorder knows the current segment by. */
uint32_t segment_number(void);

/* Around a thread's outermost call. The first may begin a new segment, and gives NULL for any other call. */
Thread *begin_outer_call(unsigned function);
void end_outer_call(Thread *t);

static inline void leave_wrapper(Thread **outermost)
{
    if (unlikely(*outermost))
        end_outer_call(*outermost);
}

/* It comes first in a wrapper, as it may wait, and an API's rules may take locks. */
#define KEEP_IN_A_SEGMENT(function)                            \
    __attribute__((cleanup(leave_wrapper))) Thread *outermost = \
        unlikely(session->rolls) ? begin_outer_call(function) : NULL

/* Around a function that only waits. It may last for ever, so a segment can end meanwhile. */
typedef struct {
    uint64_t segment;
    uint32_t process;
} Waiting;
Waiting begin_waiting(Thread *t);
void end_waiting(Thread *t, Waiting waiting);

/* After a launch. If true, its `conclude` rule is to read memory back, and then `end_segment`. */
bool begin_ending_segment(Thread *t);
void end_segment(Thread *t);

/* Adds what the thread has written to the segment's size. */
void count_bytes(Thread *t);
void count_snapshot_bytes(Thread *t, size_t size);
/* The device did not finish, as it waits for the host. The next segment is longer for that. */
void count_wait_in_vain(int64_t ns);

/* Before the first snapshot, its size is judged by what each API says the device memory in use is. */
typedef struct Meter {
    struct Meter *next;
    uint64_t (*bytes_in_use)(void);
} Meter;

extern Meter *meters;

#define MEMORY_METER(function)                               \
    __attribute__((constructor)) static void add_meter(void) \
    {                                                        \
        static Meter meter = {.bytes_in_use = function};     \
        meter.next = meters;                                 \
        meters = &meter;                                     \
    }
