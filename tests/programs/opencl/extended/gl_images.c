/* Textures and a renderbuffer, acquired together. No argument gives their format or size, so a
 * recorder must ask the driver for them, for the replayer to make plain images instead.
 */
#include "extended.h"

enum { IMAGES = 4 };

int main(void)
{
    static const size_t sizes[IMAGES][3] = {{32, 32, 1}, {64, 16, 1}, {16, 8, 8}, {8, 128, 1}};
    static Block pixels[IMAGES], replacements[IMAGES];
    fill_random(pixels, sizeof pixels);
    fill_random(replacements, sizeof replacements);
    Device dev = open_sharing(CL_GLX_DISPLAY_KHR);
    cl_GLuint names[IMAGES];
    for (int i = 0; i < IMAGES; i++)
        names[i] = define_gl_object(&pixels[i], sizes[i][0], sizes[i][1],
                                    sizes[i][2] > 1 ? sizes[i][2] : 0);

    cl_mem_flags flags = CL_MEM_READ_WRITE;
    cl_mem images[IMAGES] = {
        CREATE(clCreateFromGLTexture, dev.context, flags, MOCK_GL_TEXTURE_2D, 0, names[0]),
        CREATE(clCreateFromGLTexture2D, dev.context, flags, MOCK_GL_TEXTURE_2D, 0, names[1]),
        CREATE(clCreateFromGLTexture3D, dev.context, flags, MOCK_GL_TEXTURE_3D, 0, names[2]),
        CREATE(clCreateFromGLRenderbuffer, dev.context, flags, names[3])};
    EXPECT(QUERY(cl_GLenum, clGetGLTextureInfo, images[2], CL_GL_TEXTURE_TARGET) ==
           MOCK_GL_TEXTURE_3D);

    CHECK(clEnqueueAcquireGLObjects(dev.queue, IMAGES, images, NO_EVENTS));
    for (int i = 0; i < IMAGES; i++)
        exchange_pixels(&dev, images[i], sizes[i], pixels[i], replacements[i]);
    CHECK(clEnqueueReleaseGLObjects(dev.queue, IMAGES, images, NO_EVENTS));
    CHECK(clFinish(dev.queue));
    for (int i = 0; i < IMAGES; i++) {
        expect_block(&pixels[i], replacements[i]);
        CHECK(clReleaseMemObject(images[i]));
    }
    close_device(&dev);
    return 0;
}
