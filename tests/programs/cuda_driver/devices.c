#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>

enum { DEVICES = 2 };

static struct CUctx_st {
    int unused;
} primary[DEVICES];
static __thread CUcontext current, pushed_over;

/* Long enough to be hooked, like the real ones. */
static CUresult answer(int *place, int value)
{
    if (!place)
        return CUDA_ERROR_INVALID_VALUE;
    *place = value;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : sticky_error; }
CUresult cuDriverGetVersion(int *version) { return answer(version, 13000); }
CUresult cuDeviceGetCount(int *count) { return answer(count, DEVICES); }
CUresult cuCtxGetDevice(CUdevice *device) { return answer(device, current == &primary[1]); }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    return answer(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR && device < DEVICES);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, size, "%s 0", getenv("TEST_DRIVER_NAME") ?: "Test GPU");
    return device < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = &primary[device % DEVICES];
    return device < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    drain(NULL);
    free_all_memory();
    reset_globals();
    return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
    *value = limit == CU_LIMIT_STACK_SIZE ? 1 << 10 : 8 << 20;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    return limit < CU_LIMIT_MAX && value ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    current = context;
    return CUDA_SUCCESS;
}

/* The stack has room for one. */
CUresult cuCtxPushCurrent(CUcontext context)
{
    pushed_over = current;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    *context = current;
    current = pushed_over;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    *table = id;
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* offtrace records this one, and does not model it. */
CUresult cuTexObjectCreate(CUtexObject *object, const CUDA_RESOURCE_DESC *resource,
                           const CUDA_TEXTURE_DESC *texture, const CUDA_RESOURCE_VIEW_DESC *view)
{
    *object = !resource + !texture + !view;
    return CUDA_SUCCESS;
}

/* No table has these two, and only the first is exported. */
CUresult cuNewerThanTheTable(int *place) { return answer(place, 6); }
static CUresult from_the_future(int *place) { return answer(place, 7); }

CUresult cuGetProcAddress(const char *symbol, void **address, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    (void)version, (void)flags, (void)status;
    *address = strcmp(symbol, "cuFromTheFuture") == 0 ? from_the_future : dlsym(RTLD_DEFAULT, symbol);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
