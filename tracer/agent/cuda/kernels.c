/* Knows each kernel's module, name and parameters. */
#include "rules.h"

enum { MOST_PARAMETERS = 1 << 15, END = 0, BUFFER_POINTER = 1, BUFFER_SIZE = 2 };

static void keep(void *nothing) { (void)nothing; }

static CudaKernel *known(void *handle)
{
    Object *object = handle ? find_object(handle) : NULL;
    return object && kind_of(object) == KIND_KERNEL ? LOAD(object->state) : NULL;
}

static CudaKernel *add(void *handle, CudaModule *module, const char *name, bool is_kernel)
{
    CudaKernel *kernel = known(handle);
    if (kernel && kernel->module == module && strcmp(kernel->name, name) == 0)
        return kernel;
    kernel = allocate(sizeof *kernel);
    *kernel = (CudaKernel){.module = module, .name = strdup(name), .is_kernel = is_kernel};
    Object *object = track_object(handle, KIND_KERNEL);
    object->free_state = keep;
    STORE(object->state, kernel);
    return kernel;
}

void cuda_found_kernel(void *handle, void *module, const char *name, bool is_kernel)
{
    add(handle, cuda_any_module(module, is_kernel), name, is_kernel);
}

static CudaModule *library_with(void *function, const char *name)
{
    for (CudaModule *module = cuda_modules(); module; module = module->next) {
        void *kernel, *found;
        if (module->is_library && module->handle
            && !real_cuLibraryGetKernel(&kernel, module->handle, name)
            && !real_cuKernelGetFunction(&found, kernel) && found == function)
            return module;
    }
    return NULL;
}

/* For a handle that came from an enumeration, or from one of the driver's private functions. */
static CudaKernel *discover(void *handle)
{
    const char *name;
    void *owner = NULL;
    if (!handle || !real_cuFuncGetName)
        return NULL;
    if (!real_cuFuncGetName(&name, handle)) {
        real_cuFuncGetModule(&owner, handle);
        return add(handle, cuda_module(owner) ?: library_with(handle, name) ?: cuda_any_module(owner, false), name, false);
    }
    if (real_cuKernelGetName(&name, handle))
        return NULL;
    if (real_cuKernelGetLibrary)
        real_cuKernelGetLibrary(&owner, handle);
    return add(handle, cuda_any_module(owner, true), name, true);
}

static CudaKernel *find(void *handle)
{
    CudaKernel *kernel = known(handle);
    bool is_unloaded = kernel && kernel->module && !kernel->module->handle;
    return kernel && !is_unloaded ? kernel : discover(handle);
}

void cuda_same_kernel(void *function, void *handle)
{
    CudaKernel *kernel = find(handle);
    if (kernel && function != handle)
        add(function, kernel->module, kernel->name, false);
}

/* The driver gives no count, and refuses the first index that is too high. */
static struct CudaParameters *ask_parameters(void *handle, bool is_kernel)
{
    __auto_type ask = is_kernel ? real_cuKernelGetParamInfo : real_cuFuncGetParamInfo;
    uint64_t offset, size;
    size_t count = 0;
    unsigned status = CUDA_ERROR_NOT_SUPPORTED;
    while (ask && count < MOST_PARAMETERS && !(status = ask(handle, count, &offset, &size)))
        count++;
    if (status != CUDA_ERROR_INVALID_VALUE)
        return NULL;
    struct CudaParameters *all = allocate(sizeof *all + count * sizeof *all->each);
    for (; all->count < count; all->count++) {
        __auto_type each = &all->each[all->count];
        ask(handle, all->count, &each->offset, &each->size);
        if (each->offset + each->size > all->bytes)
            all->bytes = each->offset + each->size;
    }
    return all;
}

CudaKernel *cuda_kernel(void *handle)
{
    CudaKernel *kernel = find(handle);
    if (kernel && !LOAD(kernel->parameters))
        STORE(kernel->parameters, ask_parameters(handle, kernel->is_kernel));
    return kernel;
}

bool cuda_is_selected(void *handle)
{
    CudaKernel *kernel = selects_kernels() ? find(handle) : NULL;
    if (kernel && LOAD(kernel->matched_in) != session) {
        kernel->is_selected = cuda_has_selected_name(kernel->name);
        STORE(kernel->matched_in, session);
    }
    return kernel ? kernel->is_selected : !selects_kernels();
}

static void copy_buffer(CudaArguments *arguments, void **extra)
{
    const void *buffer = NULL;
    size_t size = 0;
    for (; (uintptr_t)extra[0] != END; extra += 2) {
        if ((uintptr_t)extra[0] == BUFFER_POINTER)
            buffer = extra[1];
        else if ((uintptr_t)extra[0] == BUFFER_SIZE && extra[1])
            size = *(size_t *)extra[1];
    }
    if (buffer)
        memcpy(arguments->bytes, buffer, LESSER(size, arguments->size));
}

CudaArguments cuda_pack_into(uint8_t *bytes, const struct CudaParameters *all, void **pointers, void **extra)
{
    CudaArguments arguments = {memset(bytes, 0, all->bytes), all->bytes};
    for (size_t i = 0; pointers && i < all->count; i++)
        if (pointers[i])
            memcpy(bytes + all->each[i].offset, pointers[i], all->each[i].size);
    if (extra && !pointers)
        copy_buffer(&arguments, extra);
    return arguments;
}

CudaArguments cuda_pack_arguments(const CudaKernel *kernel, void **pointers, void **extra)
{
    const struct CudaParameters *all = kernel ? kernel->parameters : NULL;
    return all ? cuda_pack_into(allocate(all->bytes), all, pointers, extra) : (CudaArguments){0};
}
