/* What all work on a stream has in common. */
#include "rules.h"

#include <stdio.h>

bool cuda_may_capture;

bool cuda_is_capturing(void *stream)
{
    uint32_t status = 0;
    return (cuda_may_capture || hooked_late) && !real_cuStreamIsCapturing(stream, &status) && status;
}

CudaCommand cuda_begin_command(Thread *t, void *stream)
{
    t = cuda_program(t);
    /* It does not run now. Like a runtime's own call, it is neither counted nor replayed. */
    if (t && cuda_is_capturing(stream)) {
        t->flags |= INNER;
        t = NULL;
    }
    return (CudaCommand){.t = t, .stream = stream};
}

static int attribute(int device, unsigned which)
{
    int value = 0;
    real_cuDeviceGetAttribute(&value, which, device);
    return value;
}

static void put_device(Thread *t, int device)
{
    enum { MAJOR = 75, MINOR = 76 };
    char name[256] = "", version[32], driver[32];
    int release = 0;
    real_cuDeviceGetName(name, sizeof name, device);
    real_cuDriverGetVersion(&release);
    snprintf(version, sizeof version, "sm_%d%d", attribute(device, MAJOR), attribute(device, MINOR));
    snprintf(driver, sizeof driver, "%d.%d", release / 1000, release % 1000 / 10);
    begin_fact(t, "device", 5);
    key_text(t, "api", "cuda");
    key_text(t, "name", name);
    key_text(t, "platform", "CUDA");
    key_text(t, "version", version);
    key_text(t, "driver", driver);
}

/* The current context's id. A recording's first use of a device also says what that is. */
uint64_t cuda_context(Thread *t)
{
    enum { DEVICES = 64 };
    static int64_t described_in[DEVICES];
    void *context = NULL;
    int device = 0;
    real_cuCtxGetCurrent(&context);
    if (!real_cuCtxGetDevice(&device) && described_in[device % DEVICES] != cuda_recording(t)) {
        described_in[device % DEVICES] = cuda_recording(t);
        put_device(t, device);
    }
    return id_of(context, KIND_CONTEXT);
}

void cuda_uncertain(Thread *t, const char *why)
{
    begin_note(t, "uncertain", 1);
    key_text(t, "text", why);
}

void cuda_wait_for_value(Thread *t, void *stream)
{
    cuda_host_memory_may_always_change();
    if (cuda_begin_command(t, stream).t)
        cuda_uncertain(t, "a stream waits for a value in memory, and a replay does not");
}

static bool is_hooked(const void *address)
{
    for (unsigned function = 0; function < FUNCTION_COUNT; function++)
        for (int slot = 0; slot < SLOTS; slot++)
            if (slots[function][slot].target == address)
                return true;
    return false;
}

/* The driver hands out its exports, which are hooked. Any other is newer than the table. */
void cuda_check_entry_point(Thread *t, const char *symbol, void **address)
{
    if (!address || !*address || is_hooked(*address))
        return;
    char name[128];
    /* Not the bare name, which the table may have with other parameters. */
    snprintf(name, sizeof name, "%s (a new version)", symbol);
    *address = wrap_by_address(t, name, *address);
}
