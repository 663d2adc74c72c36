/* With MOCK_STRICT set, it behaves as Intel's CPU runtime does in two ways. An object whose last
 * reference the program has released answers no query, even while others keep it alive. And a
 * refused query is reported to the context's error callback. */
#include "driver.h"
#include <pthread.h>

enum { MOST_OBJECTS = 256 };

static cl_icd_dispatch next;
static struct { const void *handle; int references; } objects[MOST_OBJECTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Gives the program's references after the change. */
static int count(const void *handle, int change, int is_new)
{
    pthread_mutex_lock(&lock);
    int i = 0;
    while (objects[i].handle && objects[i].handle != handle)
        if (++i == MOST_OBJECTS)
            abort();
    if (is_new || !objects[i].handle)
        objects[i].references = 1;
    objects[i].handle = handle;
    int references = objects[i].references += change;
    pthread_mutex_unlock(&lock);
    return references;
}

static void *made(void *handle)
{
    if (handle)
        count(handle, 0, 1);
    return handle;
}

#define COUNTED(Name, type, refusal)                                                           \
    static cl_int retain_##Name(type handle)                                                   \
    {                                                                                          \
        return count(handle, 0, 0) && count(handle, 1, 0) ? next.clRetain##Name(handle)        \
                                                          : refusal;                           \
    }                                                                                          \
    static cl_int release_##Name(type handle)                                                  \
    {                                                                                          \
        count(handle, -1, 0);                                                                  \
        return next.clRelease##Name(handle);                                                   \
    }                                                                                          \
    static cl_int query_##Name(type handle, cl_uint name, size_t size, void *value,            \
                               size_t *size_ret)                                               \
    {                                                                                          \
        return count(handle, 0, 0) ? next.clGet##Name##Info(handle, name, size, value, size_ret) \
                                   : refusal;                                                  \
    }

COUNTED(Context, cl_context, CL_INVALID_CONTEXT)
COUNTED(Program, cl_program, CL_INVALID_PROGRAM)
COUNTED(MemObject, cl_mem, CL_INVALID_MEM_OBJECT)

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *user_data, cl_int *status)
{
    return made(next.clCreateContext(properties, count, devices, notify, user_data, status));
}

static cl_program create_program(cl_context context, cl_uint count, const char **strings,
                                 const size_t *lengths, cl_int *status)
{
    return made(next.clCreateProgramWithSource(context, count, strings, lengths, status));
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status)
{
    return made(next.clCreateBuffer(context, flags, size, host, status));
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *region, cl_int *status)
{
    return made(next.clCreateSubBuffer(parent, flags, type, region, status));
}

static cl_int query_argument(cl_kernel kernel, cl_uint index, cl_uint name, size_t size, void *value,
                             size_t *size_ret)
{
    (void)index, (void)name, (void)size, (void)value, (void)size_ret;
    cl_context context;
    next.clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof context, &context, NULL);
    report_error(context, "this kernel has no argument information");
    return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
}

#define REPLACE(Name)                        \
    table->clRetain##Name = retain_##Name;   \
    table->clRelease##Name = release_##Name; \
    table->clGet##Name##Info = query_##Name

void add_strictness(cl_icd_dispatch *table)
{
    if (!getenv("MOCK_STRICT"))
        return;
    next = *table;
    REPLACE(Context);
    REPLACE(Program);
    REPLACE(MemObject);
    table->clCreateContext = create_context;
    table->clCreateProgramWithSource = create_program;
    table->clCreateBuffer = create_buffer;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clGetKernelArgInfo = query_argument;
}
