/* The stand-in for GL and EGL, as a test program sees it. */
#ifndef MOCK_GL_H
#define MOCK_GL_H

#include <stddef.h>

enum { MOCK_GL_TEXTURE_2D = 0x0DE1, MOCK_GL_TEXTURE_3D = 0x806F };

/* Makes a "GL object" of the program's own memory, and returns its name. Cast to a pointer, the
 * name is also an EGL image. For a buffer, width is in bytes and height is 0; an image has packed
 * pixels of CL_RGBA and CL_UNSIGNED_INT8, and a depth of 0 unless it is 3D.
 *
 * The driver exports it as mock_gl_define. It is found with dlsym: if OpenCL handed it out, it
 * would be an unknown extension to a recorder.
 */
typedef unsigned MockGlDefine(void *data, size_t width, size_t height, size_t depth);

#endif
