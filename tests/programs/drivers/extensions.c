/* Extension functions that neither PoCL 3.1 nor PoCL 7.1 has, and one that no table will ever have.
 * With MOCK_COARSE_SVM set, the device has only coarse-grained SVM, as NVIDIA's have. */
#include "driver.h"

#define FOREIGN_MEMORY ((void *)0x1000) /* plays device memory, which the host cannot read */

static cl_icd_dispatch next;

static cl_mem create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield placement, size_t size,
                               void *host, cl_int *status)
{
    return placement > 3 ? refuse(CL_INVALID_VALUE, status) : next.clCreateBuffer(context, flags, size, host, status);
}

static cl_int suggest_size(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                           const size_t *global, size_t *local)
{
    (void)queue, (void)kernel, (void)offset;
    for (cl_uint i = 0; i < dimensions; i++)
        local[i] = global[i] % 16 ? 1 : 16;
    return CL_SUCCESS;
}

static cl_int set_bytes(cl_command_queue queue, void *start, cl_int value, size_t size, cl_uint count,
                        const cl_event *waits, cl_event *event)
{
    if (start == FOREIGN_MEMORY)
        return next.clEnqueueMarkerWithWaitList(queue, count, waits, event);
    return next.clEnqueueSVMMemFill(queue, start, &(char){value}, 1, size, count, waits, event);
}

static cl_int get_answer(int *answer)
{
    *answer = 42;
    return CL_SUCCESS;
}

void *find_extension(const char *name)
{
    const struct { const char *name; void *function; } all[] = {
        {"clCreateBufferNV", create_buffer_nv},
        {"clCreateCommandQueueWithPropertiesKHR", next.clCreateCommandQueueWithProperties},
        {"clCreateProgramWithILKHR", next.clCreateProgramWithIL},
        {"clEnqueueMemsetINTEL", set_bytes},
        {"clEnqueueMigrateMemObjectEXT", next.clEnqueueMigrateMemObjects},
        {"clGetKernelSuggestedLocalWorkSizeKHR", suggest_size},
        {"clGetAnswerMOCK", get_answer},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (strcmp(name, all[i].name) == 0)
            return all[i].function;
    return NULL;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret)
{
    if (name == CL_DEVICE_SVM_CAPABILITIES)
        return ANSWER(cl_bitfield, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    return next.clGetDeviceInfo(device, name, size, value, size_ret);
}

static void *allocate_coarse(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    return flags & CL_MEM_SVM_FINE_GRAIN_BUFFER ? NULL : next.clSVMAlloc(context, flags, size, alignment);
}

void add_extensions(cl_icd_dispatch *table)
{
    next = *table;
    if (!getenv("MOCK_COARSE_SVM"))
        return;
    table->clGetDeviceInfo = get_device_info;
    table->clSVMAlloc = allocate_coarse;
}
