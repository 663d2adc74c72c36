/* Captures host memory from a host function in the command's own stream.
 *
 * That sees the very bytes that the command reads or has written. The program can learn of the
 * command's end only through later work in the stream, so the capture is never too late.
 */
#include "rules.h"

typedef struct Capture {
    struct Capture *next;
    const char *role; /* NULL only counts down `writers` */
    Region region;
    uint64_t number;
    Session *session;
    uint64_t recording;
    bool writes;
} Capture;

/* Commands that are still to write host memory. */
static uint64_t writers;

/* A graph cannot have our host functions between its nodes, so they run before or after it. */
static __thread struct {
    bool is_open, has_host_code, is_uncertain;
    uint64_t number;
    void *stream;
    Capture *after;
} expansion __attribute__((tls_model("initial-exec")));

bool cuda_host_memory_may_change(void) { return LOAD(writers) || hooked_late; }

void cuda_host_memory_may_always_change(void) { NEXT(writers); }

static void run_capture(void *argument)
{
    Capture *capture = argument;
    Callback callback = begin_callback();
    Thread *t = capture->role && session->listening ? open_annotation() : NULL;
    if (t) {
        if (capture->recording == cuda_recording(t))
            put_memory(t, capture->role, capture->region, capture->number);
        end_annotation(t);
    }
    end_callback(callback);
    __atomic_sub_fetch(&writers, capture->writes, __ATOMIC_RELEASE);
    __atomic_sub_fetch(&capture->session->queued_captures, 1, __ATOMIC_RELEASE);
    free(capture);
}

static Capture *new_capture(Thread *t, const char *role, Region region, uint64_t number, bool writes)
{
    Capture *capture = allocate(sizeof *capture);
    *capture = (Capture){NULL, role, region, number, t->session, cuda_recording(t), writes};
    NEXT(t->session->queued_captures);
    __atomic_add_fetch(&writers, writes, __ATOMIC_RELAXED);
    return capture;
}

/* It fails only where the program's command does: on a bad stream, or after a device fault. */
static void enqueue(void *stream, Capture *capture)
{
    if (real_cuLaunchHostFunc(stream, run_capture, capture)) {
        capture->role = NULL;
        run_capture(capture);
    }
}

static void enqueue_after(const CudaCommand *command, Capture *capture)
{
    if (expansion.is_open) {
        capture->next = expansion.after;
        expansion.after = capture;
    } else {
        enqueue(command->stream, capture);
    }
}

void cuda_host_memory_will_change(const CudaCommand *command)
{
    if (command->t)
        enqueue_after(command, new_capture(command->t, NULL, span(NULL, 0), 0, true));
}

static const uint8_t *last_byte(Region r)
{
    return r.start + (r.slices - 1) * r.slice_pitch + (r.rows - 1) * r.row_pitch + r.width - 1;
}

/* Whether an earlier node of the graph may have written it. */
static bool is_written_in_expansion(Region region)
{
    bool written = expansion.has_host_code;
    for (const Capture *each = expansion.after; each && !written; each = each->next)
        written = !each->role
                  || (each->region.start <= last_byte(region) && region.start <= last_byte(each->region));
    expansion.is_uncertain |= written;
    return written;
}

static uint64_t announce(Thread *t, const char *note, Region region)
{
    uint64_t number = NEXT(t->session->commands);
    begin_note(t, note, 3);
    key_uint(t, "command", number);
    key_region(t, region);
    return number;
}

void cuda_capture_input(const CudaCommand *command, Region region)
{
    Thread *t = command->t;
    if (t->session->calls_only)
        return;
    if (is_written_in_expansion(region))
        enqueue_after(command, new_capture(t, "input", region, announce(t, "held", region), false));
    else if (cuda_host_memory_may_change())
        enqueue(command->stream, new_capture(t, "input", region, announce(t, "held", region), false));
    else
        put_memory(t, "input", region, 0);
}

uint64_t cuda_expect_output(const CudaCommand *command, Region region)
{
    if (command->t->session->calls_only)
        return 0;
    is_written_in_expansion(region);
    return announce(command->t, "pending", region);
}

void cuda_capture_output(const CudaCommand *command, Region region, uint64_t number, bool failed)
{
    if (number && failed) {
        begin_note(command->t, "done", 1);
        key_uint(command->t, "command", number);
    } else if (number) {
        enqueue_after(command, new_capture(command->t, "output", region, number, true));
    }
}

/* A query could ruin another thread's capture. */
static bool ends_soon(void *stream)
{
    enum { PATIENCE_NS = 60000 };
    if (cuda_may_capture || hooked_late)
        return false;
    int64_t deadline = monotonic_ns() + PATIENCE_NS;
    uint32_t status;
    while ((status = real_cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY && monotonic_ns() < deadline) {}
    return !status;
}

/* A host function holds its stream up for 0.15 ms, and programs wait for a scalar such as a loss.
 * If the stream has much left to do, the program is ahead of it, and can spare the polling. */
void cuda_capture_download(const CudaCommand *command, Region region, uint64_t number, bool failed)
{
    bool is_polled = number && !failed && region_bytes(region) <= PAGE && !expansion.is_open
                     && !is_synthetic(command->t);
    if (is_polled && ends_soon(command->stream))
        run_capture(new_capture(command->t, "output", region, number, true));
    else
        cuda_capture_output(command, region, number, failed);
}

void cuda_begin_expansion(void *stream)
{
    static uint64_t count;
    expansion.is_open = true;
    expansion.number = NEXT(count);
    expansion.stream = stream;
}

uint64_t cuda_open_expansion(void) { return expansion.number; }

void cuda_host_code_runs_in_expansion(void)
{
    expansion.is_uncertain |= expansion.after != NULL;
    expansion.has_host_code = true;
}

void cuda_end_expansion(Thread *t, bool failed)
{
    if (!expansion.is_open)
        return;
    __auto_type ended = expansion;
    memset(&expansion, 0, sizeof expansion);
    if (failed)
        put_gap(t, "a graph or a batch of copies was refused, so the commands listed for it did not run");
    if (ended.is_uncertain)
        cuda_uncertain(t, "host memory changes inside a graph, where it cannot be captured");
    if (ended.has_host_code)
        enqueue(ended.stream, new_capture(t, NULL, span(NULL, 0), 0, true));
    for (Capture *capture = ended.after, *next; capture; capture = next) {
        next = capture->next;
        if (failed)
            capture->role = NULL;
        enqueue(ended.stream, capture);
    }
}
