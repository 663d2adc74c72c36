/* cl_khr_mipmap_image, for 2-D and 3-D images. Each level is an image of PoCL's, and a kernel sees the
 * first. The further levels are never freed. */
#include "driver.h"

enum { MOST_LEVELS = 16 };

typedef struct {
    cl_mem levels[MOST_LEVELS];
    cl_uint count, dimensions;
} Mipmap;

static cl_icd_dispatch next;

static cl_mem create(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *desc, void *host, cl_int *status)
{
    if (!desc || desc->num_mip_levels < 2 || desc->num_mip_levels > MOST_LEVELS)
        return next.clCreateImage(context, flags, format, desc, host, status);
    Mipmap made = {.count = desc->num_mip_levels, .dimensions = desc->image_type == CL_MEM_OBJECT_IMAGE3D ? 3 : 2};
    for (cl_uint i = 0; i < made.count; i++) {
        cl_image_desc level = {.image_type = desc->image_type, .image_width = desc->image_width >> i ?: 1,
                               .image_height = desc->image_height >> i ?: 1, .image_depth = desc->image_depth >> i ?: 1};
        if (!(made.levels[i] = next.clCreateImage(context, flags, format, &level, NULL, status)))
            return NULL;
    }
    *(Mipmap *)add_note(MIPMAP_NOTE, made.levels[0], sizeof made) = made;
    drop_note_with(made.levels[0]);
    return made.levels[0];
}

static cl_int get_info(cl_mem image, cl_image_info name, size_t size, void *value, size_t *size_ret)
{
    Mipmap *mipmap = find_note(MIPMAP_NOTE, image);
    if (mipmap && name == CL_IMAGE_NUM_MIP_LEVELS)
        return ANSWER(cl_uint, mipmap->count);
    return next.clGetImageInfo(image, name, size, value, size_ret);
}

/* Changes the image to the level that the origin names, and gives the origin within that. */
static const size_t *choose_level(cl_mem *image, const size_t *origin, size_t within[3])
{
    Mipmap *mipmap = find_note(MIPMAP_NOTE, *image);
    if (!mipmap)
        return origin;
    size_t level = origin[mipmap->dimensions];
    *image = level < mipmap->count ? mipmap->levels[level] : NULL;
    return memcpy(within, origin, mipmap->dimensions * sizeof *origin);
}

#define EVENTS cl_uint count, const cl_event *waits, cl_event *event

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                         const size_t *region, size_t rows, size_t slices, void *host, EVENTS)
{
    origin = choose_level(&image, origin, (size_t[3]){0});
    return next.clEnqueueReadImage(queue, image, blocking, origin, region, rows, slices, host, count, waits, event);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                          const size_t *region, size_t rows, size_t slices, const void *host, EVENTS)
{
    origin = choose_level(&image, origin, (size_t[3]){0});
    return next.clEnqueueWriteImage(queue, image, blocking, origin, region, rows, slices, host, count, waits, event);
}

static cl_int copy_out(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin,
                       const size_t *region, size_t offset, EVENTS)
{
    origin = choose_level(&image, origin, (size_t[3]){0});
    return next.clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, offset, count, waits, event);
}

static cl_int copy_in(cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset, const size_t *origin,
                      const size_t *region, EVENTS)
{
    origin = choose_level(&image, origin, (size_t[3]){0});
    return next.clEnqueueCopyBufferToImage(queue, buffer, image, offset, origin, region, count, waits, event);
}

void add_mipmaps(cl_icd_dispatch *table)
{
    next = *table;
    table->clCreateImage = create;
    table->clGetImageInfo = get_info;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueCopyImageToBuffer = copy_out;
    table->clEnqueueCopyBufferToImage = copy_in;
}
