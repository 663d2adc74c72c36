/* Intel's unified shared memory (USM), and memory that the host uses with no call.
 * A device that lacks either gets the nearest kind of shared virtual memory (SVM). */
typedef struct Svm {
    struct Svm *next;
    char *start;
    size_t size;
    cl_context context;
    cl_command_queue queue; /* for the host's maps, if it needs them */
} Svm;

static Svm *svm_list;

#define USM(handle, name) ((name##_fn)extension_function(handle, #name))
#define HAS_USM has_extension("cl_intel_unified_shared_memory")
#define HOST_VISIBLE (CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER)

static inline void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    cl_device_id devices[64];
    cl_device_svm_capabilities offered = 0;
    Svm *svm = (Svm *)room(sizeof *svm, 0);
    CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
    clGetDeviceInfo(devices[0], CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    if (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER && !(offered & CL_DEVICE_SVM_FINE_GRAIN_BUFFER)) {
        flags &= ~(CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS);
        CREATE(svm->queue = clCreateCommandQueue(context, devices[0], 0, &status));
    }
    *svm = (Svm){svm_list, offered ? clSVMAlloc(context, flags, size, alignment) : NULL, size, context, svm->queue};
    svm_list = svm;
    status = svm->start ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return svm->start;
}

static inline Svm **find_svm(const char *address)
{
    Svm **link = &svm_list;
    while (*link && (address < (*link)->start || address >= (*link)->start + (*link)->size))
        link = &(*link)->next;
    return link;
}

static inline void forget_svm(void *start)
{
    Svm **link = find_svm(start);
    if (*link && (*link)->queue)
        clReleaseCommandQueue((*link)->queue);
    if (*link)
        *link = (*link)->next;
}

/* These two go around the host's use of such memory. */
static inline void begin_access(char *start, size_t size)
{
    Svm *svm = *find_svm(start);
    if (svm && svm->queue)
        CHECK(clEnqueueSVMMap(svm->queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, start, size, 0, NULL, NULL));
}

static inline void end_access(char *start)
{
    Svm *svm = *find_svm(start);
    if (svm && svm->queue) {
        CHECK(clEnqueueSVMUnmap(svm->queue, start, 0, NULL, NULL));
        CHECK(clFinish(svm->queue));
    }
}

/* SVM has no indirect access, so before a launch the kernel is told of every allocation. */
static inline void declare_svm(cl_kernel kernel)
{
    cl_context context;
    size_t count = 0;
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof context, &context, NULL));
    for (Svm *svm = svm_list; svm; svm = svm->next)
        count++;
    void **all = malloc(count * sizeof *all);
    count = 0;
    for (Svm *svm = svm_list; svm; svm = svm->next)
        if (svm->context == context)
            all[count++] = svm->start;
    if (count)
        CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, count * sizeof *all, all));
    free(all);
}

#define set_usm_info(...) (HAS_USM ? clSetKernelExecInfo(__VA_ARGS__) : CL_SUCCESS)

static inline void *host_svm(cl_context context, const cl_mem_properties_intel *hints, size_t size,
                             cl_uint alignment, cl_int *error)
{
    (void)hints, (void)error;
    return svm_alloc(context, HOST_VISIBLE, size, alignment);
}

static inline void *device_svm(cl_context context, cl_device_id device, const cl_mem_properties_intel *hints,
                               size_t size, cl_uint alignment, cl_int *error)
{
    (void)device, (void)hints, (void)error;
    return svm_alloc(context, CL_MEM_READ_WRITE, size, alignment);
}

static inline void *shared_svm(cl_context context, cl_device_id device, const cl_mem_properties_intel *hints,
                               size_t size, cl_uint alignment, cl_int *error)
{
    (void)device;
    return host_svm(context, hints, size, alignment, error);
}

static inline cl_int free_svm(cl_context context, void *start)
{
    clSVMFree(context, start);
    return CL_SUCCESS;
}

#define USM_OR(other, name, handle, ...) (HAS_USM ? USM(handle, name) : other)(handle, __VA_ARGS__)
#define clHostMemAllocINTEL(...) USM_OR(host_svm, clHostMemAllocINTEL, __VA_ARGS__)
#define clDeviceMemAllocINTEL(...) USM_OR(device_svm, clDeviceMemAllocINTEL, __VA_ARGS__)
#define clSharedMemAllocINTEL(...) USM_OR(shared_svm, clSharedMemAllocINTEL, __VA_ARGS__)
#define clMemFreeINTEL(...) USM_OR(free_svm, clMemFreeINTEL, __VA_ARGS__)
#define clMemBlockingFreeINTEL(...) USM_OR(free_svm, clMemBlockingFreeINTEL, __VA_ARGS__)
#define clSetKernelArgMemPointerINTEL(...) USM_OR(clSetKernelArgSVMPointer, clSetKernelArgMemPointerINTEL, __VA_ARGS__)
#define clEnqueueMemcpyINTEL(...) USM_OR(clEnqueueSVMMemcpy, clEnqueueMemcpyINTEL, __VA_ARGS__)
#define clEnqueueMemFillINTEL(...) USM_OR(clEnqueueSVMMemFill, clEnqueueMemFillINTEL, __VA_ARGS__)
#define clEnqueueMigrateMemINTEL(queue, start, size, flags, ...)                          \
    (HAS_USM ? USM(queue, clEnqueueMigrateMemINTEL)(queue, start, size, flags, __VA_ARGS__) \
             : clEnqueueMarkerWithWaitList(queue, __VA_ARGS__))
#define clEnqueueMemAdviseINTEL(queue, start, size, advice, ...)                          \
    (HAS_USM ? USM(queue, clEnqueueMemAdviseINTEL)(queue, start, size, advice, __VA_ARGS__) \
             : clEnqueueMarkerWithWaitList(queue, __VA_ARGS__))
