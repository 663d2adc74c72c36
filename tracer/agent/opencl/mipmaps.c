/* cl_khr_mipmap_image. An origin names the level in the element after its last coordinate. */
#include "rules.h"

static bool any_mipmapped;

void note_levels(const struct image_desc *shape)
{
    if (shape->num_mip_levels > 1)
        STORE(any_mipmapped, true);
}

static unsigned levels_of(void *image)
{
    return LOAD(any_mipmapped) && image ? ASK(uint32_t, clGetImageInfo, image, CL_IMAGE_NUM_MIP_LEVELS) ?: 1 : 1;
}

static unsigned dimensions_of(uint32_t type)
{
    return type == CL_MEM_OBJECT_IMAGE1D ? 1 : type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D ? 2 : 3;
}

unsigned origin_length(void *image)
{
    if (!LOAD(any_mipmapped))
        return 3;
    return IN_DRIVER(levels_of(image) > 1 && dimensions_of(ASK(uint32_t, clGetMemObjectInfo, image, CL_MEM_TYPE)) == 3) ? 4 : 3;
}

bool next_level(void *image, Level *level)
{
    level->offset += level->size;
    if (level->count >= levels_of(image))
        return false;
    uint32_t type = ASK(uint32_t, clGetMemObjectInfo, image, CL_MEM_TYPE);
    bool is_array = type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
    measure_image(image, level->pixels);
    for (unsigned side = 0; side < dimensions_of(type) - is_array; side++)
        level->pixels[side] = level->pixels[side] >> level->count ?: 1;
    level->origin[dimensions_of(type)] = level->count++;
    level->size = region_bytes(pixels_at(image, NULL, level->pixels, 0, 0));
    return true;
}
