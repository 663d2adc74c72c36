/* Contexts that accept the properties of GL and EGL, and that call their error callback. */
#include "driver.h"

typedef void Notify(const char *text, const void *details, size_t size, void *user_data);

typedef struct { Notify *notify; void *user_data; } Context;

static int is_about_gl(cl_context_properties name)
{
    return name == CL_GL_CONTEXT_KHR || name == CL_GLX_DISPLAY_KHR || name == CL_EGL_DISPLAY_KHR;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices, Notify *notify, void *user_data,
                                 cl_int *status)
{
    enum { MAX_KEPT = 16 };
    cl_context_properties kept[MAX_KEPT + 1] = {0};
    size_t length = 0;
    for (; properties && properties[0] && length < MAX_KEPT; properties += 2)
        if (!is_about_gl(properties[0])) {
            kept[length++] = properties[0];
            kept[length++] = properties[1];
        }
    cl_context context =
        pocl.clCreateContext(length ? kept : NULL, count, devices, notify, user_data, status);
    if (context)
        *(Context *)add_note(CONTEXT_NOTE, context, sizeof(Context)) = (Context){notify, user_data};
    return context;
}

void report_error(cl_context context, const char *text)
{
    Context *note = find_note(CONTEXT_NOTE, context);
    if (note && note->notify)
        note->notify(text, NULL, 0, note->user_data);
}

static cl_int get_gl_context_info(const cl_context_properties *properties, cl_gl_context_info name,
                                  size_t size, void *value, size_t *size_ret)
{
    cl_device_id device;
    if (name != CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR && name != CL_DEVICES_FOR_GL_CONTEXT_KHR)
        return CL_INVALID_VALUE;
    while (properties[0] && properties[0] != CL_CONTEXT_PLATFORM)
        properties += 2;
    if (!properties[0])
        return CL_INVALID_PLATFORM;
    cl_int status =
        pocl.clGetDeviceIDs((cl_platform_id)properties[1], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    return status == CL_SUCCESS ? ANSWER(cl_device_id, device) : status;
}

void add_contexts(cl_icd_dispatch *table)
{
    table->clCreateContext = create_context;
    table->clGetGLContextInfoKHR = get_gl_context_info;
}
