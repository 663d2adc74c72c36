/* Planted faults in the use of host memory, and correct programs that look like them.
 *
 * Usage:  host_memory [mended]
 * Build:  cc -g -I../opencl host_memory.c -lOpenCL
 */
#include "support.h"

static const char *source =
    "#define I get_global_id(0)\n"
    "kernel void twice(global const uint *in, global uint *out) { out[I] = 2 * in[I]; }\n";

static Device dev, other;
static cl_kernel twice;
static int planted;
static Block host, result;

static cl_mem blank(void) { return new_buffer(&dev, sizeof host, NULL); }
static void finish(void) { CHECK(clFinish(dev.queue)); }

#define SEND(from, ...) \
    CHECK(clEnqueueWriteBuffer(dev.queue, blank(), CL_FALSE, 0, sizeof host, from, __VA_ARGS__))
#define FETCH(to) \
    CHECK(clEnqueueReadBuffer(dev.queue, block_buffer(&dev, random_block()), CL_FALSE, 0, sizeof host, to, NO_EVENTS))
#define RUN(in, out)                                                                          \
    ({ SET_ARG(twice, 0, in); SET_ARG(twice, 1, out);                                         \
       CHECK(clEnqueueNDRangeKernel(dev.queue, twice, 1, NULL, (size_t[]){WORDS}, NULL, NO_EVENTS)); })

static void reused(void)
{
    for (int i = 0; i < 3; i++) {
        host.word[7]++;
        SEND(&host, NO_EVENTS);
        if (!planted)
            finish();
    }
    finish();
}

/* The upload has long ended, but the program cannot know that. */
static void wrong_queue(void)
{
    SEND(&host, NO_EVENTS);
    CHECK(clFlush(dev.queue));
    usleep(20 * 1000);
    CHECK(clFinish(planted ? other.queue : dev.queue));
    host.word[7]++;
    finish();
}

static void freed_target(void)
{
    uint8_t *block = malloc(64 + sizeof host);
    FETCH(block + 32);
    CHECK(clFlush(dev.queue));
    usleep(20 * 1000);
    if (!planted)
        finish();
    free(block); /* the free of "freed_target" */
    finish();
}

static cl_mem lent(Block *memory)
{
    return CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, sizeof *memory, memory);
}

static void *mapped(cl_mem buffer)
{
    return CREATE(clEnqueueMapBuffer, dev.queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, sizeof host, NO_EVENTS);
}

static void changed_without_map(void)
{
    static Block memory;
    cl_mem in = lent(&memory), out = blank();
    RUN(in, out);
    finish();
    Block *view = planted ? &memory : mapped(in);
    view->word[500]++;
    if (!planted)
        CHECK(clEnqueueUnmapMemObject(dev.queue, in, view, NO_EVENTS));
    RUN(in, out);
    finish();
}

static void still_mapped(void)
{
    cl_mem in = block_buffer(&dev, host), out = blank();
    Block *view = mapped(in);
    view->word[0]++;
    if (planted)
        RUN(in, out);
    CHECK(clEnqueueUnmapMemObject(dev.queue, in, view, NO_EVENTS));
    RUN(in, out);
    finish();
}

static void CL_CALLBACK post(cl_event event, cl_int status, void *semaphore)
{
    (void)event, (void)status;
    sem_post(semaphore);
}

/* No faults: the program learns of the end through another queue, or by a callback. */
static void indirect_waits(void)
{
    static sem_t ended;
    cl_event sent;
    SEND(&host, 0, NULL, &sent);
    CHECK(clFlush(dev.queue));
    CHECK(clEnqueueMarkerWithWaitList(other.queue, 1, &sent, NULL));
    CHECK(clFinish(other.queue));
    host.word[7]++;

    sem_init(&ended, 0, 0);
    SEND(&host, 0, NULL, &sent);
    CHECK(clSetEventCallback(sent, CL_COMPLETE, post, &ended));
    CHECK(clFlush(dev.queue));
    await_post(&ended);
    host.word[7]++;
    finish();
}

/* No faults: it is the device that changes the memory, or the kernel only overwrites the change. */
static void devices_changes(void)
{
    static Block memory;
    SEND(&host, NO_EVENTS);
    FETCH(&host);
    FETCH(&result);
    SEND(&result, NO_EVENTS);
    cl_mem in = block_buffer(&dev, random_block()), out = lent(&memory), copy = blank();
    RUN(in, out);
    finish();
    RUN(out, copy);
    finish();
    memset(&memory, 0, sizeof memory);
    RUN(in, out);
    RUN(out, copy);
    finish();
}

static void never_waited(void)
{
    FETCH(&result);
    if (!planted)
        finish();
}

int main(int argc, char **argv)
{
    (void)argv;
    planted = argc == 1;
    dev = open_device();
    other = with_new_queue(&dev, 0);
    twice = build_kernel(&dev, source, "twice", NULL);
    reused();
    wrong_queue();
    freed_target();
    changed_without_map();
    still_mapped();
    indirect_waits();
    devices_changes();
    never_waited();
    _exit(0);
}
