/* Works out which host bytes a rectangle or an image transfer touches. */
#include "rules.h"

Region rectangle_at(const uint8_t *base, const uint64_t *origin, const uint64_t *size,
                    size_t row_pitch, size_t slice_pitch)
{
    row_pitch = row_pitch ?: size[0];
    slice_pitch = slice_pitch ?: size[1] * row_pitch;
    const uint8_t *start = base + origin[0] + origin[1] * row_pitch + origin[2] * slice_pitch;
    return (Region){start, size[0], size[1], row_pitch, size[2], slice_pitch};
}

static uint32_t type_of(void *image) { return ASK(uint32_t, clGetMemObjectInfo, image, CL_MEM_TYPE); }

Region pixels_at(void *image, const void *start, const uint64_t *size, size_t row_pitch,
                 size_t slice_pitch)
{
    size_t width = size[0] * ASK(size_t, clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE);
    uint32_t type = type_of(image);
    /* The layers of a 1-D array are its second dimension, yet lie a slice pitch apart. */
    if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        row_pitch = slice_pitch ?: row_pitch;
    if (type != CL_MEM_OBJECT_IMAGE3D && type != CL_MEM_OBJECT_IMAGE2D_ARRAY)
        slice_pitch = 0; /* the driver ignores it, so it may be anything */
    return rectangle_at(start, (uint64_t[3]){0}, (uint64_t[3]){width, size[1], size[2]}, row_pitch,
                        slice_pitch);
}

size_t color_size(void *image)
{
    uint32_t order = IN_DRIVER(ASK(struct image_format, clGetImageInfo, image, CL_IMAGE_FORMAT)).image_channel_order;
    return order == CL_DEPTH ? sizeof(float) : 4 * sizeof(float);
}

void measure_image(void *image, uint64_t size[3])
{
    uint32_t type = type_of(image);
    size[0] = ASK(size_t, clGetImageInfo, image, CL_IMAGE_WIDTH);
    size[1] = size[2] = 1;
    if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        size[1] = ASK(size_t, clGetImageInfo, image, CL_IMAGE_ARRAY_SIZE);
    else if (type != CL_MEM_OBJECT_IMAGE1D && type != CL_MEM_OBJECT_IMAGE1D_BUFFER)
        size[1] = ASK(size_t, clGetImageInfo, image, CL_IMAGE_HEIGHT);
    if (type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        size[2] = ASK(size_t, clGetImageInfo, image, CL_IMAGE_ARRAY_SIZE);
    else if (type == CL_MEM_OBJECT_IMAGE3D)
        size[2] = ASK(size_t, clGetImageInfo, image, CL_IMAGE_DEPTH);
}

Region whole_image_at(void *image, const void *start, size_t row_pitch, size_t slice_pitch)
{
    uint64_t size[3];
    measure_image(image, size);
    return pixels_at(image, start, size, row_pitch, slice_pitch);
}
