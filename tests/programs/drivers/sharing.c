/* Sharing with GL and EGL. A shared object is an ordinary buffer or image, into which the
 * program's memory is copied at acquire, and from which it is copied back at release.
 */
#include "driver.h"
#include "mock_gl.h"

enum { MAX_NAMES = 64 };

typedef struct { void *data; size_t width, height, depth; } GlObject;

typedef struct { cl_GLuint name; cl_gl_object_type type; cl_GLenum target; } Shared;

static GlObject objects[MAX_NAMES];

EXPORTED unsigned mock_gl_define(void *data, size_t width, size_t height, size_t depth)
{
    static _Atomic unsigned last_name;
    unsigned name = ++last_name;
    if (name >= MAX_NAMES)
        return 0;
    objects[name] = (GlObject){data, width, height, depth};
    return name;
}

static cl_mem share(cl_context context, cl_mem_flags flags, Shared shared, cl_int *status)
{
    if (shared.name >= MAX_NAMES || !objects[shared.name].data)
        return refuse(CL_INVALID_GL_OBJECT, status);
    GlObject *object = &objects[shared.name];
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc desc = {.image_type = object->depth ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D,
                          .image_width = object->width, .image_height = object->height,
                          .image_depth = object->depth};
    cl_mem memory = object->height ? pocl.clCreateImage(context, flags, &format, &desc, NULL, status)
                                   : pocl.clCreateBuffer(context, flags, object->width, NULL, status);
    if (memory) {
        *(Shared *)add_note(SHARED_NOTE, memory, sizeof shared) = shared;
        drop_note_with(memory);
    }
    return memory;
}

static cl_mem from_buffer(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_int *status)
{
    return share(context, flags, (Shared){name, CL_GL_OBJECT_BUFFER, 0}, status);
}

static cl_mem from_renderbuffer(cl_context context, cl_mem_flags flags, cl_GLuint name,
                                cl_int *status)
{
    return share(context, flags, (Shared){name, CL_GL_OBJECT_RENDERBUFFER, 0}, status);
}

static cl_mem from_texture(cl_context context, cl_mem_flags flags, cl_GLenum target, cl_GLint level,
                           cl_GLuint name, cl_int *status)
{
    if (level != 0)
        return refuse(CL_INVALID_MIP_LEVEL, status);
    cl_gl_object_type type =
        target == MOCK_GL_TEXTURE_3D ? CL_GL_OBJECT_TEXTURE3D : CL_GL_OBJECT_TEXTURE2D;
    return share(context, flags, (Shared){name, type, target}, status);
}

static cl_mem from_egl_image(cl_context context, CLeglDisplayKHR display, CLeglImageKHR image,
                             cl_mem_flags flags, const cl_egl_image_properties_khr *properties,
                             cl_int *status)
{
    (void)display, (void)properties;
    return from_texture(context, flags, MOCK_GL_TEXTURE_2D, 0, (uintptr_t)image, status);
}

static cl_int get_object_info(cl_mem memory, cl_gl_object_type *type, cl_GLuint *name)
{
    Shared *shared = find_note(SHARED_NOTE, memory);
    if (!shared)
        return CL_INVALID_GL_OBJECT;
    if (type)
        *type = shared->type;
    if (name)
        *name = shared->name;
    return CL_SUCCESS;
}

static cl_int get_texture_info(cl_mem memory, cl_gl_texture_info name, size_t size, void *value,
                               size_t *size_ret)
{
    Shared *shared = find_note(SHARED_NOTE, memory);
    if (!shared || !shared->target)
        return CL_INVALID_GL_OBJECT;
    if (name == CL_GL_TEXTURE_TARGET)
        return ANSWER(cl_GLenum, shared->target);
    return name == CL_GL_MIPMAP_LEVEL ? ANSWER(cl_GLint, 0) : CL_INVALID_VALUE;
}

typedef enum { FROM_GL, TO_GL } Direction;

static cl_int copy(Direction direction, cl_command_queue queue, cl_mem memory, cl_event after,
                   cl_event *done)
{
    Shared *shared = find_note(SHARED_NOTE, memory);
    if (!shared)
        return CL_INVALID_GL_OBJECT;
    GlObject *gl = &objects[shared->name];
    size_t at[3] = {0}, all[3] = {gl->width, gl->height, gl->depth ? gl->depth : 1};
    if (!gl->height && direction == TO_GL)
        return pocl.clEnqueueReadBuffer(queue, memory, 0, 0, gl->width, gl->data, 1, &after, done);
    if (!gl->height)
        return pocl.clEnqueueWriteBuffer(queue, memory, 0, 0, gl->width, gl->data, 1, &after, done);
    if (direction == TO_GL)
        return pocl.clEnqueueReadImage(queue, memory, 0, at, all, 0, 0, gl->data, 1, &after, done);
    return pocl.clEnqueueWriteImage(queue, memory, 0, at, all, 0, 0, gl->data, 1, &after, done);
}

static cl_int hand_over(Direction direction, cl_command_queue queue, cl_uint count,
                        const cl_mem *memories, cl_uint wait_count, const cl_event *waits,
                        cl_event *done)
{
    if (count && !memories)
        return CL_INVALID_VALUE;
    cl_event last;
    cl_int status = pocl.clEnqueueMarkerWithWaitList(queue, wait_count, waits, &last);
    for (cl_uint i = 0; i < count && status == CL_SUCCESS; i++) {
        cl_event before = last;
        status = copy(direction, queue, memories[i], before, &last);
        pocl.clReleaseEvent(before);
    }
    if (status == CL_SUCCESS && done)
        *done = last;
    else if (status == CL_SUCCESS)
        pocl.clReleaseEvent(last);
    return status;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *memories,
                      cl_uint wait_count, const cl_event *waits, cl_event *done)
{
    return hand_over(FROM_GL, queue, count, memories, wait_count, waits, done);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *memories,
                      cl_uint wait_count, const cl_event *waits, cl_event *done)
{
    return hand_over(TO_GL, queue, count, memories, wait_count, waits, done);
}

/* Nothing draws, so every fence has already been passed. */
static cl_event from_gl_sync(cl_context context, cl_GLsync sync, cl_int *status)
{
    if (!sync)
        return refuse(CL_INVALID_GL_OBJECT, status);
    cl_event event = pocl.clCreateUserEvent(context, status);
    if (event)
        pocl.clSetUserEventStatus(event, CL_COMPLETE);
    return event;
}

static cl_event from_egl_sync(cl_context context, CLeglSyncKHR sync, CLeglDisplayKHR display,
                              cl_int *status)
{
    (void)display;
    return from_gl_sync(context, sync, status);
}

void add_sharing(cl_icd_dispatch *table)
{
    table->clCreateFromGLBuffer = from_buffer;
    table->clCreateFromGLRenderbuffer = from_renderbuffer;
    table->clCreateFromGLTexture = from_texture;
    table->clCreateFromGLTexture2D = from_texture;
    table->clCreateFromGLTexture3D = from_texture;
    table->clCreateFromEGLImageKHR = from_egl_image;
    table->clGetGLObjectInfo = get_object_info;
    table->clGetGLTextureInfo = get_texture_info;
    table->clEnqueueAcquireGLObjects = acquire;
    table->clEnqueueAcquireEGLObjectsKHR = acquire;
    table->clEnqueueReleaseGLObjects = release;
    table->clEnqueueReleaseEGLObjectsKHR = release;
    table->clCreateEventFromGLsyncKHR = from_gl_sync;
    table->clCreateEventFromEGLSyncKHR = from_egl_sync;
}
