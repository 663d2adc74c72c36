/* Built with -DLOADER, a loader. Otherwise a program that loads it, by the path that it is given,
 * where there is no free address within 2 GB. */
#ifdef LOADER
#define PADDED(name)                                                                  \
    __asm__(".globl " #name "\n.type " #name ", @function\n" #name ":\n"              \
            "mov $-36, %eax\n .skip 20, 0x90\n ret\n.size " #name ", . - " #name)
PADDED(clGetPlatformIDs);
PADDED(clCreateContext);
PADDED(clEnqueueNDRangeKernel);
PADDED(clFlush);
extern char _end[];
char *const end_of_loader = _end;
#else
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>

static char *reserve(size_t size) { return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

int main(int argc, char **argv)
{
    Dl_info about;
    void *loader = dlopen(argv[argc - 1], RTLD_NOW);
    char **end = dlsym(loader, "end_of_loader");
    dladdr(end, &about);
    size_t size = *end - (char *)about.dli_fbase, half = 3ul << 30;
    dlclose(loader);

    char *reserved = reserve(2 * half);
    while (reserve(size) > reserved) /* the highest gap that fits is taken first */
        ;
    munmap(reserved + half, size);
    int (*flush)(void *) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "clFlush");
    return (size_t)((char *)flush - reserved - half) >= size || flush(NULL) != -36;
}
#endif
