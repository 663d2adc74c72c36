/* Shorthands on top of common.h. Include it before any other header.
 *
 * Most programs work on a Block of random words and one kernel, "step", whose effect is easy to
 * predict and shows how many times it ran.
 */
#ifndef SAMPLE_SUPPORT_H
#define SAMPLE_SUPPORT_H

#include "common.h"
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The last three arguments of a command that waits for nothing and yields no event. */
#define NO_EVENTS 0, NULL, NULL

/* Yields a fixed-size answer: QUERY(cl_uint, clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS). */
#define QUERY(type, function, ...)                                  \
    ({                                                              \
        type answer_;                                               \
        CHECK(function(__VA_ARGS__, sizeof answer_, &answer_, NULL)); \
        answer_;                                                    \
    })

enum { WORDS = 1024, PAGE = 4096 };

typedef struct { cl_uint word[WORDS]; } Block;

#define STEP_SOURCE                               \
    "kernel void step_all(global uint *data) {\n" \
    "    size_t i = get_global_id(0);\n"          \
    "    data[i] = data[i] * 5 + 3;\n"            \
    "}\n"

static inline Block random_block(void)
{
    Block block;
    fill_random(&block, sizeof block);
    return block;
}

/* What the step kernel makes of a block. */
static inline Block stepped(Block block)
{
    for (int i = 0; i < WORDS; i++)
        block.word[i] = block.word[i] * 5 + 3;
    return block;
}

static inline void expect_block(const void *got, Block wanted)
{
    EXPECT(memcmp(got, &wanted, sizeof wanted) == 0);
}

static inline cl_mem block_buffer(Device *dev, Block block)
{
    return new_buffer(dev, sizeof block, &block);
}

static inline void expect_buffer(Device *dev, cl_mem buffer, Block wanted)
{
    Block result;
    read_buffer(dev, buffer, sizeof result, &result);
    expect_block(&result, wanted);
}

static inline cl_kernel step_kernel(Device *dev)
{
    return build_kernel(dev, STEP_SOURCE, "step_all", NULL);
}

/* Launches over one block, after the event if one is given. */
static inline void launch_after(cl_command_queue queue, cl_kernel kernel, cl_event after,
                                cl_event *done)
{
    size_t items = WORDS;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, after != NULL,
                                 after ? &after : NULL, done));
}

static inline void step_buffer(Device *dev, cl_kernel kernel, cl_mem buffer)
{
    SET_ARG(kernel, 0, buffer);
    launch(dev, kernel, WORDS);
}

/* Runs a kernel that should act as the step kernel does on new data, and checks that it did. */
static inline void check_step_kernel(Device *dev, cl_kernel kernel)
{
    Block input = random_block();
    cl_mem buffer = block_buffer(dev, input);
    step_buffer(dev, kernel, buffer);
    expect_buffer(dev, buffer, stepped(input));
    CHECK(clReleaseMemObject(buffer));
}

static inline void check_step_program(Device *dev, cl_program program)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, "step_all");
    check_step_kernel(dev, kernel);
    CHECK(clReleaseKernel(kernel));
}

/* A round trip through the device that needs no compiler. */
static inline void check_round_trip(Device *dev)
{
    Block input = random_block();
    cl_mem buffer = block_buffer(dev, input);
    expect_buffer(dev, buffer, input);
    CHECK(clReleaseMemObject(buffer));
}

static inline cl_program source_program(Device *dev, const char *source)
{
    return CREATE(clCreateProgramWithSource, dev->context, 1, &source, NULL);
}

/* The same context, with a new queue that the caller releases. */
static inline Device with_new_queue(const Device *dev, cl_command_queue_properties properties)
{
    cl_command_queue_properties offered =
        QUERY(cl_command_queue_properties, clGetDeviceInfo, dev->id, CL_DEVICE_QUEUE_PROPERTIES);
    require_feature((offered & properties) == properties, "queues of this kind");
    Device other = *dev;
    other.queue = CREATE(clCreateCommandQueue, dev->context, dev->id, properties);
    return other;
}

/* A context and a queue of their own on the given device. */
static inline Device open_other(cl_platform_id platform, cl_device_id id)
{
    Device dev = {.platform = platform, .id = id};
    dev.context = CREATE(clCreateContext, NULL, 1, &id, NULL, NULL);
    dev.queue = CREATE(clCreateCommandQueue, dev.context, id, 0);
    return dev;
}

static inline void open_gate(cl_event gate)
{
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
}

static inline void release_events(size_t count, const cl_event *events)
{
    for (size_t i = 0; i < count; i++)
        CHECK(clReleaseEvent(events[i]));
}

/* The version is given as in CL_TARGET_OPENCL_VERSION: 210 is 2.1. */
static inline void require_version(Device *dev, int version)
{
    char text[256];
    int major, minor;
    CHECK(clGetDeviceInfo(dev->id, CL_DEVICE_VERSION, sizeof text, text, NULL));
    EXPECT(sscanf(text, "OpenCL %d.%d", &major, &minor) == 2);
    require_feature(major * 100 + minor * 10 >= version, "recent enough OpenCL");
}

static inline void require_images(Device *dev)
{
    require_feature(QUERY(cl_bool, clGetDeviceInfo, dev->id, CL_DEVICE_IMAGE_SUPPORT), "images");
}

static inline void require_svm(Device *dev, cl_device_svm_capabilities wanted)
{
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(dev->id, CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    require_feature(offered & wanted, "shared virtual memory of this kind");
}

static inline void require_extension(Device *dev, const char *name)
{
    char names[8192];
    CHECK(clGetDeviceInfo(dev->id, CL_DEVICE_EXTENSIONS, sizeof names, names, NULL));
    require_feature(strstr(names, name) != NULL, name);
}

static inline void *require_function(Device *dev, const char *name)
{
    void *function = clGetExtensionFunctionAddressForPlatform(dev->platform, name);
    require_feature(function != NULL, name);
    return function;
}

#define BY_ADDRESS(dev, name) ((__typeof__(name) *)require_function(dev, #name))

static inline void *new_svm(Device *dev, cl_svm_mem_flags flags, size_t size)
{
    void *memory = clSVMAlloc(dev->context, CL_MEM_READ_WRITE | flags, size, 0);
    EXPECT(memory);
    return memory;
}

static inline void *new_pages(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

/* Makes any later access fault. The address stays reserved, so nothing else can land there. */
static inline void revoke_pages(void *pages, size_t size)
{
    EXPECT(mprotect(pages, size, PROT_NONE) == 0);
}

static inline void await_post(sem_t *semaphore)
{
    struct timespec deadline = {.tv_sec = time(NULL) + 30};
    EXPECT(TEMP_FAILURE_RETRY(sem_timedwait(semaphore, &deadline)) == 0);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void join_thread(pthread_t thread)
{
    EXPECT(pthread_join(thread, NULL) == 0);
}

#endif
