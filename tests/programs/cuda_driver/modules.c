#include "driver.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    const Elf64_Ehdr *header = image;
    if (memcmp(image, ELFMAG, SELFMAG) != 0 || getenv("TEST_DRIVER_OTHER_GPU"))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    char path[32];
    int file = memfd_create("image", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (write(file, image, header->e_shoff + header->e_shnum * header->e_shentsize) < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    return (*module = dlopen(path, RTLD_NOW)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    char sizes[128];
    snprintf(sizes, sizeof sizes, "%s_sizes", name);
    *function = malloc(sizeof **function);
    **function = (struct CUfunc_st){module, strdup(name), dlsym(module, name), dlsym(module, sizes)};
    return (*function)->run ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static struct {
    void *start;
    size_t size;
} globals[64];
static size_t global_count;

/* Modules outlive a reset here, as libraries do on a GPU. */
void reset_globals(void)
{
    for (size_t i = 0; i < global_count; i++)
        memset(globals[i].start, 0, globals[i].size);
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    Dl_info about;
    Elf64_Sym *symbol;
    void *found = dlsym(module, name);
    if (!found || !dladdr1(found, &about, (void **)&symbol, RTLD_DL_SYMENT))
        return CUDA_ERROR_NOT_FOUND;
    *address = (CUdeviceptr)found;
    if (size)
        *size = symbol->st_size;
    globals[global_count].start = found;
    globals[global_count++].size = symbol->st_size;
    return add_block(*address, symbol->st_size, CU_MEMORYTYPE_DEVICE, false);
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
    *name = function->name;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *module, CUfunction function)
{
    *module = function->module;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static bool place(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    *offset = *size = 0;
    for (size_t i = 0; i <= index; i++) {
        size_t end = *offset + *size;
        if (!(*size = function->sizes[i]))
            return false;
        *offset = (end + *size - 1) / *size * *size;
    }
    return true;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    return place(function, index, offset, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void set_arguments(Command *command, void **pointers)
{
    size_t offset, size;
    for (size_t i = 0; place(command->kernel.func, i, &offset, &size); i++)
        memcpy(command->arguments + offset, pointers[i], size);
}

CUresult run_kernel(const Command *command)
{
    CUresult status = CUDA_SUCCESS;
    for (size_t item = 0; item < command->kernel.gridDimX * command->kernel.blockDimX; item++)
        if ((status = command->kernel.func->run(command->arguments, item)))
            break;
    return status;
}

static CUresult launch(CUfunction f, unsigned blocks, unsigned threads, CUstream stream, void **pointers)
{
    if (!blocks || !threads || threads > 1024)
        return CUDA_ERROR_INVALID_VALUE;
    Command command = {.kernel = {f, blocks, 1, 1, threads, 1, 1, 0, NULL, NULL, NULL, NULL}};
    set_arguments(&command, pointers);
    return submit(stream, command);
}

/* Grids have one dimension here. */
CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **pointers, void **extra)
{
    return launch(f, shared || extra ? 0 : gx * gy * gz, bx * by * bz, stream, pointers);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **pointers, void **extra)
{
    return launch(f, extra ? 0 : config->gridDimX, config->blockDimX, config->hStream, pointers);
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *parameters)
{
    size_t offset, size;
    for (size_t i = 0; place(node->kernel.func, i, &offset, &size); i++)
        node->pointers[i] = node->arguments + offset;
    *parameters = node->kernel;
    parameters->kernelParams = node->pointers;
    return CUDA_SUCCESS;
}
