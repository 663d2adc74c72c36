/* One small image of every type, and host memory for it with padded rows and slices. */
#ifndef SAMPLE_IMAGE_SHAPES_H
#define SAMPLE_IMAGE_SHAPES_H

#include "support.h"

enum { PIXEL = 4, WIDTH = 13, HEIGHT = 6, DEPTH = 4, ROW = 16 * PIXEL, SLICE = 8 * ROW };

static const cl_image_format rgba8 = {CL_RGBA, CL_UNSIGNED_INT8};
static const size_t zero[3];

typedef struct {
    cl_mem_object_type type;
    size_t whole[3];
    size_t part_at[3], part[3];
    size_t row_pitch, slice_pitch; /* as given to OpenCL for a Pixels */
} Shape;

/* The layers of a 1D array are its second coordinate, but lie a slice pitch apart. Both pitches
 * are equal here because drivers disagree on which of them applies. */
static const Shape shapes[] = {
    {CL_MEM_OBJECT_IMAGE1D, {WIDTH, 1, 1}, {2, 0, 0}, {7, 1, 1}, ROW, 0},
    {CL_MEM_OBJECT_IMAGE1D_ARRAY, {WIDTH, HEIGHT, 1}, {2, 1, 0}, {7, 3, 1}, ROW, ROW},
    {CL_MEM_OBJECT_IMAGE2D, {WIDTH, HEIGHT, 1}, {2, 1, 0}, {7, 3, 1}, ROW, 0},
    {CL_MEM_OBJECT_IMAGE2D_ARRAY, {WIDTH, HEIGHT, DEPTH}, {2, 1, 1}, {7, 3, 2}, ROW, SLICE},
    {CL_MEM_OBJECT_IMAGE3D, {WIDTH, HEIGHT, DEPTH}, {2, 1, 1}, {7, 3, 2}, ROW, SLICE},
};

typedef struct { cl_uint at[DEPTH][SLICE / ROW][ROW / PIXEL]; } Pixels;

#define EACH_SHAPE(shape) for (const Shape *shape = shapes; shape < shapes + COUNT(shapes); shape++)

#define EACH_PIXEL(region)                       \
    for (size_t z = 0; z < (region)[2]; z++)     \
        for (size_t y = 0; y < (region)[1]; y++) \
            for (size_t x = 0; x < (region)[0]; x++)

/* The pixel at an offset of x, y, z from the origin. */
#define PIXEL_AT(pixels, origin) (pixels).at[(origin)[2] + z][(origin)[1] + y][(origin)[0] + x]

static inline Pixels random_pixels(void)
{
    Pixels pixels;
    fill_random(&pixels, sizeof pixels);
    return pixels;
}

static inline cl_image_desc describe(const Shape *shape, int padded)
{
    cl_image_desc desc = {.image_type = shape->type, .image_width = WIDTH};
    if (shape->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        desc.image_array_size = HEIGHT;
    else if (shape->type != CL_MEM_OBJECT_IMAGE1D)
        desc.image_height = HEIGHT;
    if (shape->type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        desc.image_array_size = DEPTH;
    if (shape->type == CL_MEM_OBJECT_IMAGE3D)
        desc.image_depth = DEPTH;
    if (padded) {
        desc.image_row_pitch = shape->row_pitch;
        desc.image_slice_pitch = shape->slice_pitch;
    }
    return desc;
}

/* An image without host memory, filled by a write. */
static inline cl_mem new_image(Device *dev, const Shape *shape, const Pixels *pixels)
{
    cl_image_desc desc = describe(shape, 0);
    cl_mem image = CREATE(clCreateImage, dev->context, CL_MEM_READ_WRITE, &rgba8, &desc, NULL);
    CHECK(clEnqueueWriteImage(dev->queue, image, CL_TRUE, zero, shape->whole, shape->row_pitch,
                              shape->slice_pitch, pixels, NO_EVENTS));
    return image;
}

/* Also checks that the read leaves the random padding alone. */
static inline void expect_image(Device *dev, cl_mem image, const Shape *shape, const Pixels *wanted)
{
    Pixels result = random_pixels(), expected = result;
    EACH_PIXEL(shape->whole)
        expected.at[z][y][x] = wanted->at[z][y][x];
    CHECK(clEnqueueReadImage(dev->queue, image, CL_TRUE, zero, shape->whole, shape->row_pitch,
                             shape->slice_pitch, &result, NO_EVENTS));
    EXPECT(memcmp(&result, &expected, sizeof result) == 0);
}

#endif
