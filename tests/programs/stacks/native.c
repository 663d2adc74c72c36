/* Calls from awkward stacks. Each transfer has a size of its own, by which a test finds it, and
 * each comment of one word names its line. Build it with -O2 -g -fomit-frame-pointer. */
#include "support.h"
#include <dlfcn.h>
#include <ucontext.h>

#define APART __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

static Device dev;
static cl_mem buffer;
static Block block;

static APART void send(size_t size)
{
    CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, size, &block, NO_EVENTS)); /* send */
    NO_TAIL_CALL;
}

static inline __attribute__((always_inline)) void inlined(size_t size)
{
    send(size); /* inlined */
}

static APART void left(size_t size)
{
    inlined(size); /* left */
    NO_TAIL_CALL;
}

/* Its frame has the size of `left`'s, so only the return addresses tell the two stacks apart. */
static APART void right(size_t size)
{
    send(size); /* right */
    NO_TAIL_CALL;
}

static APART void keep(void *memory) { (void)memory; }

static APART void with_array(size_t size)
{
    char array[size * 100];
    keep(array);
    send(size); /* array */
    keep(array);
}

static APART void realigned(size_t size)
{
    _Alignas(64) char aligned[64];
    keep(aligned);
    keep(__builtin_alloca(size));
    with_array(size); /* realigned */
    keep(aligned);
}

static APART void recurse(int depth)
{
    depth ? recurse(depth - 1) : send(4);
    NO_TAIL_CALL;
}

static void *in_thread(void *unused)
{
    send(5); /* thread */
    return unused;
}

/* Its unwinding table says that rbp is the frame pointer, but it holds `garbage`. */
void with_wrong_table(size_t size, void (*function)(size_t), uintptr_t garbage);
__asm__(".pushsection .text\n.type with_wrong_table, @function\n"
        "with_wrong_table: .cfi_startproc\n"
        "  push %rbp\n .cfi_def_cfa rbp, 16\n mov %rdx, %rbp\n call *%rsi\n pop %rbp\n ret\n"
        ".cfi_endproc\n.size with_wrong_table, . - with_wrong_table\n.popsection");

static void through_generated_code(size_t size)
{
    static const unsigned char code[] = {0x50, 0xff, 0xd6, 0x58, 0xc3}; /* push, call *rsi, pop, ret */
    void *page = memcpy(new_pages(PAGE, PROT_READ | PROT_WRITE | PROT_EXEC), code, sizeof code);
    ((void (*)(size_t, void (*)(size_t)))page)(size, send);
}

static void in_fiber(void)
{
    send(9); /* fiber */
    NO_TAIL_CALL;
}

/* The second plugin is likely to get the first one's addresses. */
static void through_plugin(const char *path, size_t size)
{
    void *plugin = dlopen(path, RTLD_NOW);
    EXPECT(plugin);
    ((void (*)(size_t, void (*)(size_t)))dlsym(plugin, "relay"))(size, send);
    EXPECT(dlclose(plugin) == 0);
}

int main(int argc, char **argv)
{
    dev = open_device();
    buffer = CREATE(clCreateBuffer, dev.context, 0, sizeof block, NULL); /* allocate */
    for (volatile int turn = 0; turn < 6; turn++)
        (turn % 2 ? right : left)(1 + turn % 2); /* loop */
    realigned(3); /* main */
    recurse(1000);
    join_thread(start_thread(in_thread, NULL));

    uintptr_t junk[4] = {8, 8, 8, 8}, unmapped = (uintptr_t)1 << 47;
    with_wrong_table(6, send, unmapped - 2 * PAGE);
    with_wrong_table(7, send, (uintptr_t)junk);
    through_generated_code(8);

    static ucontext_t here, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){new_pages(1 << 20, PROT_READ | PROT_WRITE), 0, 1 << 20};
    fiber.uc_link = &here;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&here, &fiber);
    for (volatile int i = 1; i < argc; i++)
        through_plugin(argv[i], 9 + i);

    cl_kernel kernel = step_kernel(&dev);
    EXPECT(clSetKernelArg(kernel, 9, sizeof buffer, &buffer) != CL_SUCCESS); /* fails */
    EXPECT(clSetKernelArg(kernel, 9, sizeof buffer, &buffer) != CL_SUCCESS); /* again */
    send(sizeof block);
    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &(size_t){WORDS}, NULL, NO_EVENTS)); /* launch */
    CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_TRUE, 0, 400, &block, NO_EVENTS)); /* read */
    return 0;
}
