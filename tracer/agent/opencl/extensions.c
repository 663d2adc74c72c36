/* Functions that programs get by their address. */
#include "rules.h"

void *wrap_extension(Thread *t, const char *name, void *target)
{
    /* In OpenCL and all its extensions, a clGet function changes nothing. */
    return wrap_by_address(t, name, target, target && !strncmp(name, "clGet", 5));
}

void *extension_function(void *context, const char *name)
{
    size_t count;
    void **devices = devices_of(context, &count);
    void *platform = count ? ASK(void *, clGetDeviceInfo, *devices, CL_DEVICE_PLATFORM) : NULL;
    free(devices);
    return platform ? real_clGetExtensionFunctionAddressForPlatform(platform, name) : NULL;
}
