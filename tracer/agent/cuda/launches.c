/* Notes what a launch is given: its code, its arguments, and the host memory that it can reach. */
#include "rules.h"

static void put_cluster(Thread *t, void *handle, const CudaKernel *kernel)
{
    enum { REQUIRED_CLUSTER_WIDTH = 11 };
    int device = 0;
    real_cuCtxGetDevice(&device);
    put_text(t, "cluster");
    put_array(t, 3);
    for (int axis = 0; axis < 3; axis++) {
        int blocks = 0;
        if (kernel->is_kernel)
            real_cuKernelGetAttribute(&blocks, REQUIRED_CLUSTER_WIDTH + axis, handle, device);
        else
            real_cuFuncGetAttribute(&blocks, REQUIRED_CLUSTER_WIDTH + axis, handle);
        put_uint(t, blocks);
    }
}

static void put_function(Thread *t, void *handle, CudaKernel *kernel)
{
    const struct CudaParameters *all = kernel->parameters;
    uint64_t module = cuda_store_module(t, kernel->module);
    begin_note(t, "function", 6);
    key_uint(t, "kernel", id_of(handle, KIND_KERNEL));
    key_uint(t, "module", module);
    key_text(t, "name", kernel->name);
    for (int sizes = 0; sizes < 2; sizes++) {
        put_text(t, sizes ? "sizes" : "offsets");
        put_array(t, all->count);
        for (size_t i = 0; i < all->count; i++) {
            put_uint(t, sizes ? all->each[i].size : all->each[i].offset);
            make_room(t);
        }
    }
    put_cluster(t, handle, kernel);
    if (!module && hooked_late && !t->session->calls_only) {
        begin_fact(t, "warning", 1);
        key_text(t, "text",
                 "the code of some kernels was loaded before the attach and could not be found, so they "
                 "do not replay; to avoid that, start the program with `offtrace record --idle`");
    }
}

static void capture_host_memory(CudaLaunch *launch, CudaArguments arguments)
{
    const CudaCommand *command = &launch->command;
    CudaRegions reached = cuda_host_memory_reached(command->t, arguments.bytes, arguments.size);
    if (!reached.count)
        return;
    launch->host_memory = reached;
    launch->outputs = allocate(reached.count * sizeof *launch->outputs);
    for (size_t i = 0; i < reached.count; i++) {
        cuda_capture_input(command, reached.regions[i]);
        launch->outputs[i] = cuda_expect_output(command, reached.regions[i]);
    }
}

LaunchCount cuda_count_launch(void *handle, void *stream)
{
    return cuda_launch_counts(stream) ? cuda_count_launches(cuda_is_selected(handle)) : UNCOUNTED;
}

/* The driver loads a kernel at its first launch, which would count as time on the device. */
static void load(void *handle, const CudaKernel *kernel)
{
    if (real_cuFuncLoad && !(kernel->is_kernel && real_cuKernelGetFunction(&handle, handle)))
        real_cuFuncLoad(handle);
}

CudaLaunch cuda_begin_launch(const CudaCommand *command, void *handle, void **pointers, void **extra)
{
    Thread *t = command->t;
    CudaKernel *kernel = t ? cuda_kernel(handle) : NULL;
    if (!kernel)
        return (CudaLaunch){0};
    bool is_new = LOAD(kernel->described_in) != cuda_recording(t);
    if (is_new)
        kernel->label = intern_label(t, kernel->name);
    CudaLaunch launch = {.command = *command, .label = kernel->label};
    const struct CudaParameters *all = kernel->parameters;
    if (!all)
        return launch;
    uint64_t room[all->bytes / sizeof(uint64_t) + 1]; /* CUDA allows 32 kB */
    CudaArguments arguments = cuda_pack_into((uint8_t *)room, all, pointers, extra);
    if (is_new) {
        launch.kernel = kernel;
        if (is_timing(t))
            load(handle, kernel);
        put_function(t, handle, kernel);
    }
    uint64_t context = cuda_context(t);
    begin_note(t, "arguments", 2);
    key_uint(t, "context", context);
    put_text(t, "data");
    put_region_data(t, span(arguments.bytes, arguments.size));
    if (!t->session->calls_only)
        capture_host_memory(&launch, arguments);
    if (keeps_outputs(t))
        cuda_keep_inputs(t, command->stream, kernel, arguments);
    return launch;
}

void cuda_end_launch(CudaLaunch *launch, bool failed)
{
    /* Only now is its note in the trace, ahead of other threads' launches. */
    if (launch->kernel && !failed)
        STORE(launch->kernel->described_in, cuda_recording(launch->command.t));
    for (size_t i = 0; i < launch->host_memory.count; i++)
        cuda_capture_output(&launch->command, launch->host_memory.regions[i], launch->outputs[i],
                            failed);
    free(launch->host_memory.regions);
    free(launch->outputs);
}
