/* Chooses a device, and checks return codes. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include "support.h"

cl_int status;
static cl_device_id chosen_devices[64];
static unsigned chosen_count;

#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__, __LINE__)
#define CREATE(...) check(((void)(__VA_ARGS__), status), #__VA_ARGS__, __LINE__)
#define BUILD(program, ...) check(with_log(program, __VA_ARGS__), #__VA_ARGS__, __LINE__)

/* For a call that failed in the recording too, or whose outcome was not seen. */
#define TRY(...) tell((__VA_ARGS__), #__VA_ARGS__, __LINE__)

static inline void check(cl_int result, const char *call, int line)
{
    if (result != CL_SUCCESS)
        fail("repro.c:%d: error %d from %s", line, result, call);
}

static inline void tell(cl_int result, const char *call, int line)
{
    printf("repro.c:%d: status %d from %s\n", line, result, call);
}

static inline cl_int with_log(cl_program program, cl_int result)
{
    static char log[1 << 20];
    cl_device_id devices[64];
    if (result && !clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL) &&
        !clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL))
        puts(log);
    return result;
}

static inline cl_event retained(cl_event event)
{
    clRetainEvent(event);
    return event;
}

/* Waits for a command where the program learnt of its end, and lets go of its event. */
static inline cl_int await(cl_event event)
{
    cl_int result = clWaitForEvents(1, &event);
    clReleaseEvent(event);
    return result;
}

/* DEVICE is a number or a part of a name. Without it: the recorded device, or a GPU, or any.
 * `rank` tells equal cards apart. */
static inline cl_device_id choose_device(const char *recorded, unsigned rank)
{
    enum { MOST = 64 };
    static char names[MOST][512];
    cl_platform_id platforms[MOST];
    cl_device_id devices[MOST];
    cl_uint platform_count = 0, count = 0, fitting[MOST], fits = 0, chosen = 0;
    const char *wanted = getenv("DEVICE") && *getenv("DEVICE") ? getenv("DEVICE") : NULL;
    int is_number = wanted && strlen(wanted) < 3 && !wanted[strspn(wanted, "0123456789")];

    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_uint more = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST - count, devices + count, &more);
        count = count + more < MOST ? count + more : MOST;
    }
    for (cl_uint i = count; i--;) {
        cl_device_type type = 0;
        clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof names[i], names[i], NULL);
        clGetDeviceInfo(devices[i], CL_DEVICE_TYPE, sizeof type, &type, NULL);
        chosen = type & CL_DEVICE_TYPE_GPU ? i : chosen;
    }
    for (cl_uint i = 0; i < count; i++)
        if (is_number ? atoi(wanted) == (int)i : !!strstr(names[i], wanted ? wanted : recorded))
            fitting[fits++] = i;
    if (!count || (wanted && !fits)) {
        for (cl_uint i = 0; i < count; i++)
            printf("DEVICE=%u is %s\n", i, names[i]);
        fail("there is no such OpenCL device");
    }
    chosen = fits ? fitting[rank % fits] : chosen;
    printf("running on %s\n", names[chosen]);
    return chosen_devices[chosen_count++ % MOST] = devices[chosen];
}

static inline int has_extension(const char *name)
{
    static char names[1 << 16];
    for (unsigned i = 0; i < chosen_count && i < 64; i++)
        if (clGetDeviceInfo(chosen_devices[i], CL_DEVICE_EXTENSIONS, sizeof names, names, NULL) || !strstr(names, name))
            return 0;
    return 1;
}

/* That of the object's platform. All objects of one driver start with the same pointer. */
static inline void *extension_function(void *object, const char *name)
{
    for (unsigned i = 0; i < chosen_count && i < 64; i++) {
        cl_platform_id platform;
        CHECK(clGetDeviceInfo(chosen_devices[i], CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
        void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
        if (function && *(void **)platform == *(void **)object)
            return function;
    }
    fail("this device lacks %s", name);
}
