/* Built with -DLOADER, a loader whose functions are 14 bytes long and begin with a branch, as
 * those of NVIDIA's are. Otherwise a program that takes both ways through one of them. */
#ifdef LOADER
#define DISPATCH(name)                                                     \
    __asm__(".globl " #name "\n.type " #name ", @function\n.balign 16\n"   \
            #name ":\n"                                                    \
            "  test %rdi, %rdi\n  je 1f\n"                                 \
            "  mov (%rdi), %rax\n  jmp *0x100(%rax)\n"                     \
            "1: mov $-36, %eax\n  ret\n")

DISPATCH(clGetPlatformIDs);
DISPATCH(clCreateContext);
DISPATCH(clEnqueueNDRangeKernel);
DISPATCH(clFlush);
/* One that only jumps to another. */
__asm__(".globl clRetainEvent\n.type clRetainEvent, @function\n.balign 16\n"
        "clRetainEvent: jmp clFlush@PLT\n");
#ifdef CRAMPED
/* With no padding: one that is shorter than a jump; one that has room for a short jump only; one
 * that loops to its third byte; and one whose symbol has no size. */
#define PACKED(name, code) \
    __asm__(".globl " #name "\n.type " #name ", @function\n" #name ":\n" code "\n.size " #name ", . - " #name)
PACKED(clUnloadCompiler, "xor %eax, %eax\n ret");
PACKED(clRetainKernel, "mov $-48, %eax\n ret");
PACKED(clRetainProgram, "xor %eax, %eax\n 1: dec %eax\n cmp $-44, %eax\n jne 1b\n .skip 20, 0x90\n ret");
__asm__(".globl clRetainSampler\n.type clRetainSampler, @function\nclRetainSampler: xor %eax, %eax\n ret");
PACKED(not_traced, "mov $7, %eax\n .skip 20, 0x90\n ret");
#endif
#ifdef SECOND_NAME
__asm__(".globl clFinish\n.type clFinish, @function\n.set clFinish, clFlush");
#endif
#else
#include <stddef.h>

int clFlush(void *queue), clRetainEvent(void *event);

static int flush(void *queue) { return queue ? -5 : 0; }

int main(void)
{
#ifdef CRAMPED
    int clUnloadCompiler(void), clRetainKernel(void *), clRetainProgram(void *), clRetainSampler(void *),
        not_traced(void);
    return clUnloadCompiler() != 0 || clRetainKernel(NULL) != -48 || clRetainProgram(NULL) != -44
           || clRetainSampler(NULL) != 0 || not_traced() != 7;
#endif
    int (*table[64])(void *) = {[0x100 / sizeof(void *)] = flush};
    void *queue = table;
    return clFlush(NULL) != -36 || clFlush(&queue) != -5 || clRetainEvent(NULL) != -36;
}
#endif
