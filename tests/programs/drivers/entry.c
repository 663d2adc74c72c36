/* What the loader sees: one exported function, through which it finds the rest. */
#include "driver.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

cl_icd_dispatch pocl;

static cl_platform_id platform;

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    if (platforms ? room == 0 : !count)
        return CL_INVALID_VALUE;
    if (platforms)
        platforms[0] = platform;
    if (count)
        *count = platform != NULL;
    return platform ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

static void *find_function(const char *name)
{
    if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
        return get_platforms;
    if (strcmp(name, "clGetPlatformInfo") == 0)
        return pocl.clGetPlatformInfo;
    if (strcmp(name, "clInvertBufferMOCK") == 0)
        return invert_buffer;
    return find_extension(name);
}

static void *find_platform_function(cl_platform_id asked, const char *name)
{
    return asked == platform && name ? find_function(name) : NULL;
}

static void extend(cl_icd_dispatch *table)
{
    /* Some builds of PoCL keep the table in read-only memory. */
    uintptr_t first_page = (uintptr_t)table & -(uintptr_t)getpagesize();
    mprotect((void *)first_page, (uintptr_t)(table + 1) - first_page, PROT_READ | PROT_WRITE);

    pocl = *table;
    table->clGetExtensionFunctionAddress = find_function;
    table->clGetExtensionFunctionAddressForPlatform = find_platform_function;
    add_devices(table);
    add_contexts(table);
    add_queues(table);
    add_events(table);
    add_programs(table);
    add_pipes(table);
    add_sharing(table);
    add_strictness(table);
    add_mipmaps(table);
    add_extensions(table);
}

static void load_pocl(void)
{
    void *library = dlopen("libpocl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fprintf(stderr, "the extended driver needs PoCL: %s\n", dlerror());
        return;
    }
    void *(*find)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    clIcdGetPlatformIDsKHR_fn list_platforms = find("clIcdGetPlatformIDsKHR");
    if (list_platforms(1, &platform, NULL) == CL_SUCCESS)
        extend(*(cl_icd_dispatch **)platform);
}

EXPORTED void *clGetExtensionFunctionAddress(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_pocl);
    return find_function(name);
}
