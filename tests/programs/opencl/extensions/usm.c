/* Intel's unified shared memory, used as SYCL uses it. It works in rounds of four launches.
 * With the argument "overrun", a kernel writes one word past a device allocation. With "direct", the
 * host uses device memory as oneMKL does, which works on a CPU.
 */
#include "support.h"
#include "../../rounds.h"
#include <CL/cl_ext.h>
#include <stdbool.h>

static const char source[] = STEP_SOURCE
    "typedef struct { uint bias; ulong from, to; } Lambda;\n"
    "kernel void by_value(Lambda lambda) {\n"
    "    size_t i = get_global_id(0);\n"
    "    ((global uint *)lambda.to)[i] += ((global uint *)lambda.from)[i] + lambda.bias;\n"
    "}\n"
    "kernel void follow(global ulong *first) {\n"
    "    global ulong *links = (global ulong *)*first;\n"
    "    size_t i = get_global_id(0);\n"
    "    ((global uint *)links[1])[i] ^= ((global uint *)links[0])[i]++;\n"
    "}\n";

typedef struct { cl_uint bias; const Block *from; Block *to; } Lambda;

static Device dev;

#define USM(name) BY_ADDRESS(&dev, name)
#define ON_DEVICE(size) CREATE(USM(clDeviceMemAllocINTEL), dev.context, dev.id, NULL, size, 0)
#define SHARED(size) CREATE(USM(clSharedMemAllocINTEL), dev.context, dev.id, NULL, size, 64)

static void copy(void *to, const void *from, size_t size)
{
    CHECK(USM(clEnqueueMemcpyINTEL)(dev.queue, CL_TRUE, to, from, size, NO_EVENTS));
}

static void allow_indirect_access(cl_kernel kernel)
{
    cl_bool yes = CL_TRUE;
    for (cl_uint name = CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL;
         name <= CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL; name++)
        CHECK(clSetKernelExecInfo(kernel, name, sizeof yes, &yes));
}

static void use_the_rest(Block *memory, Block *staging)
{
    cl_uint pattern = random_uint();
    CHECK(USM(clEnqueueMemFillINTEL)(dev.queue, memory, &pattern, 4, sizeof *memory, NO_EVENTS));
    clEnqueueMemsetINTEL_fn set = clGetExtensionFunctionAddressForPlatform(dev.platform, "clEnqueueMemsetINTEL");
    if (set)
        CHECK(set(dev.queue, memory, 7, 4, NO_EVENTS));
    /* These are hints, which a driver may refuse. */
    USM(clEnqueueMigrateMemINTEL)(dev.queue, memory, sizeof *memory, 0, NO_EVENTS);
    USM(clEnqueueMemAdviseINTEL)(dev.queue, memory, sizeof *memory, 0, NO_EVENTS);
    CHECK(USM(clEnqueueMemcpyINTEL)(dev.queue, CL_FALSE, staging, memory, sizeof *memory, NO_EVENTS));
    CHECK(clFinish(dev.queue));
    EXPECT(staging->word[0] == (set ? 0x07070707 : pattern) && staging->word[WORDS - 1] == pattern);
    EXPECT(QUERY(void *, USM(clGetMemAllocInfoINTEL), dev.context, &memory->word[9],
                 CL_MEM_ALLOC_BASE_PTR_INTEL) == memory);

    cl_mem buffer = new_buffer(&dev, sizeof *staging, NULL);
    Block sent = *staging = random_block();
    CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, sizeof sent, staging, NO_EVENTS));
    *staging = random_block();
    read_buffer(&dev, buffer, sizeof sent, staging);
    expect_block(staging, sent);
    CHECK(clReleaseMemObject(buffer));
}

/* Later rounds get recycled memory, which may already hold what the host writes there. */
static void use_directly(cl_kernel step)
{
    const Block start = random_block();
    do {
        Block *memory = ON_DEVICE(sizeof start);
        *memory = start;
        CHECK(USM(clSetKernelArgMemPointerINTEL)(step, 0, memory));
        for (int i = 0; i < 2; i++) {
            launch(&dev, step, WORDS);
            CHECK(clFinish(dev.queue));
            expect_block(memory, stepped(start));
            *memory = start;
        }
        CHECK(USM(clMemFreeINTEL)(dev.context, memory));
    } while (next_round());
    exit(0);
}

int main(int count, char **words)
{
    bool overruns = count > 1 && !strcmp(words[1], "overrun");
    dev = open_device();
    cl_program program = build_source(&dev, source, NULL);
    cl_kernel step = CREATE(clCreateKernel, program, "step_all");
    cl_kernel by_value = CREATE(clCreateKernel, program, "by_value");
    cl_kernel follow = CREATE(clCreateKernel, program, "follow");
    if (count > 1 && !strcmp(words[1], "direct"))
        use_directly(step);
    allow_indirect_access(by_value);
    allow_indirect_access(follow);

    const cl_mem_properties_intel hints[] = {0};
    Block *staging = CREATE(USM(clHostMemAllocINTEL), dev.context, hints, sizeof(Block), 0);
    Block *data = ON_DEVICE(sizeof(Block)), *sums = ON_DEVICE(sizeof(Block)), *far = ON_DEVICE(sizeof(Block));
    Block *shared = SHARED(sizeof(Block)), *far_shared = SHARED(sizeof(Block));
    void *first = ON_DEVICE(8), *links = ON_DEVICE(16);
    use_the_rest(data, staging);

    Block model = *staging = random_block(), sums_model = random_block(), far_model = random_block();
    const Block start = random_block();
    copy(data, staging, sizeof model);
    copy(sums, &sums_model, sizeof model);
    copy(far, &far_model, sizeof model);
    copy(links, (void *[]){far, far_shared}, 16);
    copy(first, &links, 8);
    clSetKernelArgMemPointerINTEL_fn set_pointer = USM(clSetKernelArgMemPointerINTEL);
    clEnqueueMemcpyINTEL_fn read = USM(clEnqueueMemcpyINTEL);
    do {
        CHECK(set_pointer(step, 0, &data->word[overruns]));
        launch(&dev, step, WORDS);
        if (overruns)
            return clFinish(dev.queue);
        model = stepped(model);

        *shared = start; /* the same bytes as before the last round's launch */
        CHECK(set_pointer(step, 0, shared));
        launch(&dev, step, WORDS);
        Lambda lambda = {random_uint(), data, sums};
        SET_ARG(by_value, 0, lambda);
        launch(&dev, by_value, WORDS);

        /* The host writes one allocation while kernels may be using others. */
        Block far_shared_model = *far_shared = random_block(), seen;
        CHECK(set_pointer(follow, 0, first));
        launch(&dev, follow, WORDS);
        CHECK(read(dev.queue, CL_TRUE, &seen, sums, sizeof seen, NO_EVENTS));
        for (int i = 0; i < WORDS; i++) {
            sums_model.word[i] += model.word[i] + lambda.bias;
            far_shared_model.word[i] ^= far_model.word[i]++;
        }
        expect_block(&seen, sums_model);
        expect_block(shared, stepped(start));
        expect_block(far_shared, far_shared_model);
    } while (next_round());

    CHECK(USM(clMemBlockingFreeINTEL)(dev.context, staging));
    void *all[] = {data, sums, far, shared, far_shared, first, links};
    for (size_t i = 0; i < COUNT(all); i++)
        CHECK(USM(clMemFreeINTEL)(dev.context, all[i]));
    close_device(&dev);
    return 0;
}
