/* Asks the recorder about code from before the recording: see recorder/cuda_services.py. */
#include "rules.h"

#include <stdio.h>

typedef struct {
    char text[24];
} Digits;

static Digits digits(long number)
{
    Digits digits;
    snprintf(digits.text, sizeof digits.text, "%ld", number);
    return digits;
}

static Digits architecture(void)
{
    const CudaContext *context = cuda_current_context();
    return digits(cuda_architecture(context ? context->device : 0));
}

bool cuda_has_selected_name(const char *symbol)
{
    if (is_selected_kernel(symbol) || strncmp(symbol, "_Z", 2) != 0)
        return is_selected_kernel(symbol);
    const char *question[] = {"kernel", symbol, "glob", (const char *)session->kernel_glob, NULL};
    Answer answer = ask_recorder(session, "cuda selected", question, NULL, 0);
    free(answer.bytes);
    return answer.size;
}

static unsigned count_kernels(const CudaModule *module)
{
    unsigned count = 0;
    __auto_type ask = module->is_library ? real_cuLibraryGetKernelCount : real_cuModuleGetFunctionCount;
    return ask && !ask(&count, module->handle) ? count : 0;
}

void cuda_find_image(Thread *t, CudaModule *module, const char *name, int registers)
{
    if (!module || !module->is_older || module->image || t->session->calls_only)
        return;
    Digits gpu = architecture(), kernels = digits(count_kernels(module)), used = digits(registers);
    const char *question[] = {"name", name, "architecture", gpu.text, "kernels", kernels.text,
                              "registers", used.text, NULL};
    Answer answer = ask_recorder(t->session, "cuda image", question, NULL, 0);
    if (!answer.size) {
        free(answer.bytes);
        return;
    }
    module->size = answer.size;
    module->owns_image = true;
    STORE(module->image, (uint8_t *)answer.bytes);
}

void cuda_find_kernel_image(Thread *t, CudaKernel *kernel, void *handle)
{
    enum { REGISTERS = 4 };
    if (!kernel->module || kernel->module->image || kernel->sought_in == t->session)
        return;
    kernel->sought_in = t->session;
    const CudaContext *context = cuda_current_context();
    int registers = 0;
    if (kernel->is_kernel)
        real_cuKernelGetAttribute(&registers, REGISTERS, handle, context ? context->device : 0);
    else
        real_cuFuncGetAttribute(&registers, REGISTERS, handle);
    cuda_find_image(t, kernel->module, kernel->name, registers);
}

static void look_up(CudaModule *module, const char *name)
{
    void *address;
    uint64_t size;
    bool failed = module->is_library ? real_cuLibraryGetGlobal(&address, &size, module->handle, name)
                                           && real_cuLibraryGetManaged(&address, &size, module->handle, name)
                                     : real_cuModuleGetGlobal_v2(&address, &size, module->handle, name);
    if (!failed)
        cuda_found_global(NULL, module->handle, name, address, size);
}

/* Kernels may have changed a variable that the program never looked up. */
void cuda_look_up_globals(Thread *t, CudaModule *module)
{
    const CudaContext *context = cuda_current_context();
    if (module->looked_up_for == context || t->session->calls_only || !is_mapped(module->image))
        return;
    if (!module->variables.bytes) {
        Digits gpu = architecture();
        const char *question[] = {"architecture", gpu.text, NULL};
        module->variables = ask_recorder(t->session, "cuda variables", question, module->image, module->size);
    }
    for (size_t at = 0; at < module->variables.size; at += strlen(module->variables.bytes + at) + 1)
        look_up(module, module->variables.bytes + at);
    module->looked_up_for = module->variables.bytes ? context : NULL;
}
