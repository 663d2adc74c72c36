/* cl_khr_command_buffer, in any of its versions. It works in rounds of four launches: two from a
 * buffer of an in-order queue, and two from one whose sync points order them.
 */
#include "support.h"
#include "../../rounds.h"
#include <stdbool.h>

/* The headers of different years disagree, so the functions are declared here. */
typedef void *Commands;
typedef cl_int Function();

static const char source[] = STEP_SOURCE
    "kernel void add(global uint *data, uint amount) { data[get_global_id(0)] += amount; }\n";

static Device dev;
static cl_version version;

#define FUNCTION(name) ((Function *)require_function(&dev, #name))
#define N(number) ((size_t)(number))
#define NO_SYNC N(0), NULL, NULL, NULL

/* Version 0.9.5 gave these a list of properties. */
#define COMMAND(name, commands, ...)                                                      \
    CHECK(version < CL_MAKE_VERSION(0, 9, 5) ? FUNCTION(name)(commands, NULL, __VA_ARGS__) \
                                             : FUNCTION(name)(commands, NULL, NULL, __VA_ARGS__))

static cl_version version_of(const char *name)
{
    cl_name_version all[256];
    size_t size;
    CHECK(clGetDeviceInfo(dev.id, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof all, all, &size));
    for (size_t i = 0; i < size / sizeof *all; i++)
        if (!strcmp(all[i].name, name))
            return all[i].version;
    return 0;
}

static Commands new_commands(cl_command_queue queue, cl_ulong flags)
{
    Commands (*create)(cl_uint, cl_command_queue *, cl_ulong *, cl_int *) =
        require_function(&dev, "clCreateCommandBufferKHR");
    return CREATE(create, 1, &queue, flags ? (cl_ulong[]){0x1293, flags, 0} : NULL);
}

static cl_uint add_launch(Commands commands, cl_kernel kernel, cl_uint *after, void **handle)
{
    cl_uint point;
    CHECK(FUNCTION(clCommandNDRangeKernelKHR)(commands, NULL, NULL, kernel, 1, NULL, (size_t[]){WORDS}, (size_t[]){64},
                                              N(after != NULL), after, &point, handle));
    return point;
}

static void run(Commands commands)
{
    cl_event done;
    CHECK(FUNCTION(clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, &done));
    CHECK(clWaitForEvents(1, &done));
    CHECK(clReleaseEvent(done));
}

static void release_memory(size_t count, const cl_mem *all)
{
    for (size_t i = 0; i < count; i++)
        CHECK(clReleaseMemObject(all[i]));
}

static Block plus(Block block, cl_uint amount, size_t items)
{
    for (size_t i = 0; i < items; i++)
        block.word[i] += amount;
    return block;
}

/* Each kind of transfer passes the block on to the next. */
static void use_every_transfer(void)
{
    Block model = random_block();
    cl_mem from = block_buffer(&dev, model), to = new_buffer(&dev, sizeof model, NULL), images[2];
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 32};
    for (int i = 0; i < 2; i++)
        images[i] = CREATE(clCreateImage, dev.context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, &shape, NULL);
    size_t origin[3] = {0}, all[] = {32, 32, 1}, pixel[] = {1, 1, 1}, rows[] = {128, 32, 1};
    cl_uint word = model.word[1] = random_uint(), color[] = {1, 2, 3, 4};
    model.word[0] = 0x04030201;

    Commands commands = new_commands(dev.queue, 0);
    COMMAND(clCommandFillBufferKHR, commands, from, &word, N(4), N(4), N(4), NO_SYNC);
    COMMAND(clCommandCopyBufferToImageKHR, commands, from, images[0], N(0), origin, all, NO_SYNC);
    COMMAND(clCommandFillImageKHR, commands, images[0], color, origin, pixel, NO_SYNC);
    COMMAND(clCommandCopyImageKHR, commands, images[0], images[1], origin, origin, all, NO_SYNC);
    COMMAND(clCommandCopyImageToBufferKHR, commands, images[1], from, origin, all, N(0), NO_SYNC);
    COMMAND(clCommandCopyBufferRectKHR, commands, from, to, origin, origin, rows, N(0), N(0), N(0), N(0), NO_SYNC);
    word = color[0] = all[0] = 0; /* a command has its own copies */
    EXPECT(FUNCTION(clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, NULL) == CL_INVALID_OPERATION);
    CHECK(FUNCTION(clFinalizeCommandBufferKHR)(commands));
    release_memory(3, (cl_mem[]){from, images[0], images[1]});
    run(commands);
    expect_buffer(&dev, to, model);
    CHECK(FUNCTION(clReleaseCommandBufferKHR)(commands));
    CHECK(clReleaseMemObject(to));
    if (version < CL_MAKE_VERSION(0, 9, 5))
        return;

    Block *shared = new_svm(&dev, 0, sizeof model), seen;
    commands = new_commands(dev.queue, 0);
    COMMAND(clCommandSVMMemFillKHR, commands, shared, &model.word[1], N(4), sizeof model, NO_SYNC);
    COMMAND(clCommandSVMMemcpyKHR, commands, &seen, shared, sizeof model, NO_SYNC);
    CHECK(FUNCTION(clFinalizeCommandBufferKHR)(commands));
    run(commands);
    EXPECT(seen.word[WORDS - 1] == model.word[1]);
    CHECK(FUNCTION(clReleaseCommandBufferKHR)(commands));
    clSVMFree(dev.context, shared);
}

static void change_size(Commands commands, void *handle, size_t items)
{
    struct { void *command; cl_uint counts[4]; void *lists[6]; } config = {handle, {[3] = 1}, {[4] = &items}};
    CHECK(FUNCTION(clUpdateMutableCommandsKHR)(commands, 1, (cl_uint[]){0}, (void *[]){&config}));
    cl_kernel kernel;
    CHECK(FUNCTION(clGetMutableCommandInfoKHR)(handle, 0x12A3, sizeof kernel, &kernel, NULL));
}

int main(void)
{
    dev = open_device();
    version = version_of("cl_khr_command_buffer");
    require_feature(version, "command buffers");
    bool is_mutable = version_of("cl_khr_command_buffer_mutable_dispatch") >= CL_MAKE_VERSION(0, 9, 2);
    use_every_transfer();

    cl_program program = build_source(&dev, source, NULL);
    cl_kernel step = CREATE(clCreateKernel, program, "step_all"), add = CREATE(clCreateKernel, program, "add");
    Block model = random_block();
    cl_mem data = block_buffer(&dev, model), copy = new_buffer(&dev, sizeof model, NULL);
    cl_uint amount = random_uint(), other_amount = random_uint();
    size_t items = WORDS;
    void *handle;

    Commands ordered = new_commands(dev.queue, is_mutable ? 2 : 0);
    SET_ARG(step, 0, data);
    SET_ARG(add, 0, data);
    SET_ARG(add, 1, amount);
    add_launch(ordered, step, NULL, NULL);
    add_launch(ordered, add, NULL, is_mutable ? &handle : NULL);
    CHECK(FUNCTION(clFinalizeCommandBufferKHR)(ordered));

    Device loose = with_new_queue(&dev, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    Commands linked = new_commands(loose.queue, 0);
    COMMAND(clCommandCopyBufferKHR, linked, data, copy, N(0), N(0), sizeof model, NO_SYNC);
    COMMAND(clCommandBarrierWithWaitListKHR, linked, NO_SYNC);
    bool keeps_arguments = version >= CL_MAKE_VERSION(0, 9, 5); /* PoCL 3.1 crashes otherwise */
    if (!keeps_arguments) {
        step = CREATE(clCreateKernel, program, "step_all");
        add = CREATE(clCreateKernel, program, "add");
    }
    SET_ARG(step, 0, copy);
    SET_ARG(add, 0, copy);
    SET_ARG(add, 1, other_amount);
    cl_uint point = add_launch(linked, add, NULL, NULL);
    add_launch(linked, step, &point, NULL);
    CHECK(FUNCTION(clFinalizeCommandBufferKHR)(linked));
    if (version_of("cl_khr_command_buffer_multi_device")) {
        Commands (*remap)(Commands, cl_bool, cl_uint, cl_command_queue *, cl_uint, void *, void *, cl_int *) =
            require_function(&dev, "clRemapCommandBufferKHR");
        Commands moved = CREATE(remap, linked, CL_FALSE, 1, &loose.queue, 0, NULL, NULL);
        CHECK(FUNCTION(clReleaseCommandBufferKHR)(linked));
        linked = moved;
    }
    CHECK(FUNCTION(clRetainCommandBufferKHR)(linked));
    CHECK(FUNCTION(clReleaseCommandBufferKHR)(linked));
    if (keeps_arguments) {
        CHECK(clReleaseKernel(step));
        CHECK(clReleaseKernel(add));
        CHECK(clReleaseProgram(program));
    }
    do {
        run(ordered);
        run(linked);
        model = plus(stepped(model), amount, items);
        expect_buffer(&dev, copy, stepped(plus(model, other_amount, WORDS)));
        cl_uint state;
        CHECK(FUNCTION(clGetCommandBufferInfoKHR)(linked, 0x1297, sizeof state, &state, NULL));
        if (is_mutable)
            change_size(ordered, handle, items = WORDS + WORDS / 2 - items);
    } while (next_round());

    CHECK(FUNCTION(clReleaseCommandBufferKHR)(ordered));
    CHECK(FUNCTION(clReleaseCommandBufferKHR)(linked));
    release_memory(2, (cl_mem[]){data, copy});
    CHECK(clReleaseCommandQueue(loose.queue));
    close_device(&dev);
    return 0;
}
