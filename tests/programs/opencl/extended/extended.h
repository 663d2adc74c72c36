/* For programs that need the driver in ../../drivers. They exit with 77 on any other.
 * Traces of gl_* and egl_* must replay on a driver without GL; the rest need this one.
 */
#ifndef SAMPLE_EXTENDED_H
#define SAMPLE_EXTENDED_H

#include "../support.h"
#include "../../drivers/mock_gl.h"
#include <CL/cl_egl.h>
#include <CL/cl_ext.h>
#include <CL/cl_gl.h>
#include <dlfcn.h>

/* Stand-ins for a display, a GL context and a fence: opaque, and not to be followed. */
#define DISPLAY ((void *)0x10)
#define GL_CONTEXT ((void *)0x20)
#define FENCE ((void *)0x30)

static MockGlDefine *define_gl_object;

static inline Device open_extended(void)
{
    Device dev = open_device();
    const char *path = getenv("OCL_ICD_VENDORS");
    void *driver = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : NULL;
    define_gl_object = driver ? dlsym(driver, "mock_gl_define") : NULL;
    require_feature(define_gl_object != NULL, "extended driver");
    return dev;
}

/* A context that shares with GL, on the device that GL is said to use. */
static inline Device open_sharing(cl_context_properties kind_of_display)
{
    Device dev = open_extended();
    close_device(&dev);
    cl_context_properties properties[] = {CL_GL_CONTEXT_KHR, (intptr_t)GL_CONTEXT, kind_of_display,
                                          (intptr_t)DISPLAY, CL_CONTEXT_PLATFORM,
                                          (intptr_t)dev.platform, 0};
    CHECK(BY_ADDRESS(&dev, clGetGLContextInfoKHR)(properties, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR,
                                                  sizeof dev.id, &dev.id, NULL));
    dev.context = CREATE(clCreateContext, properties, 1, &dev.id, NULL, NULL);
    dev.queue = CREATE(clCreateCommandQueue, dev.context, dev.id, 0);
    return dev;
}

/* Checks an acquired image that holds one block, then writes another to it. */
static inline void exchange_pixels(Device *dev, cl_mem image, const size_t whole[3], Block wanted,
                                   Block replacement)
{
    size_t zero[3] = {0};
    Block result;
    CHECK(clEnqueueReadImage(dev->queue, image, CL_TRUE, zero, whole, 0, 0, &result, NO_EVENTS));
    expect_block(&result, wanted);
    CHECK(clEnqueueWriteImage(dev->queue, image, CL_TRUE, zero, whole, 0, 0, &replacement,
                              NO_EVENTS));
}

#endif
