/* Copies and fills. Pinned and managed memory count as the host's, so a replay is given their
 * bytes whenever the device reads them. */
#include "rules.h"

#define SIDE(c, side, z, height)                                                                \
    side_of(c->side##MemoryType, c->side##Host, c->side##Device,                                \
            (Region){NULL, c->WidthInBytes, c->Height, c->side##Pitch, depth,                   \
                     c->side##Pitch * (height)},                                                \
            c->side##XInBytes, c->side##Y, z)

static Region side_of(unsigned type, const void *host, const void *device, Region region, size_t x,
                      size_t y, size_t z)
{
    const uint8_t *start = type == CU_MEMORYTYPE_HOST ? host : device;
    if (type != CU_MEMORYTYPE_ARRAY)
        region.start = start + x + y * region.row_pitch + z * region.slice_pitch;
    return region;
}

CudaEnds cuda_2d(Thread *t, const struct CUDA_MEMCPY2D *copy)
{
    const size_t depth = 1;
    if (!copy || !readable(t, copy, sizeof *copy))
        return (CudaEnds){0};
    return (CudaEnds){SIDE(copy, dst, 0, copy->Height), SIDE(copy, src, 0, copy->Height)};
}

/* A peer copy has the same layout. */
CudaEnds cuda_3d(Thread *t, const void *given)
{
    const struct CUDA_MEMCPY3D *copy = given;
    if (!copy || !readable(t, copy, sizeof *copy))
        return (CudaEnds){0};
    const size_t depth = copy->Depth;
    return (CudaEnds){SIDE(copy, dst, copy->dstZ, copy->dstHeight),
                      SIDE(copy, src, copy->srcZ, copy->srcHeight)};
}

static void key_end(Thread *t, Region region, CudaPlace place)
{
    key_region(t, region);
    put_text(t, "on_host");
    put_bool(t, place != CUDA_DEVICE);
}

static void put_end(Thread *t, const char *key, Region region, CudaPlace place)
{
    put_text(t, key);
    put_tagged(t, 0xde, 3, 2);
    key_end(t, region, place);
}

/* The driver is done with pageable memory when the call returns, even an asynchronous one. */
static bool is_in_stream_order(const CudaCopy *copy, CudaPlace place)
{
    return is_synthetic(copy->command.t) ? !copy->command.blocking
                                         : !copy->command.blocking && place != CUDA_PAGEABLE;
}

CudaCopy cuda_begin_copy(const CudaCommand *command, CudaEnds ends)
{
    Thread *t = command->t;
    if (!t || !region_bytes(ends.source))
        return (CudaCopy){0};
    if (!ends.source.start || !ends.target.start) {
        begin_note(t, "missing", 1);
        key_text(t, "text", "copies to and from CUDA arrays are not captured");
        return (CudaCopy){0};
    }
    CudaCopy copy = {*command, ends, cuda_place_of(ends.target.start),
                     cuda_place_of(ends.source.start), 0};
    begin_note(t, "copy", 2);
    put_end(t, "source", ends.source, copy.source);
    put_end(t, "target", ends.target, copy.target);
    if (copy.target == CUDA_DEVICE && copy.source != CUDA_DEVICE) {
        cuda_upload_escapes(t, ends.source);
        if (is_in_stream_order(&copy, copy.source))
            cuda_capture_input(command, ends.source);
    } else if (copy.source == CUDA_DEVICE && copy.target != CUDA_DEVICE) {
        if (is_in_stream_order(&copy, copy.target))
            copy.output = cuda_expect_output(command, ends.target);
    }
    return copy;
}

static void capture_now(const CudaCopy *copy, const char *role, Region region, CudaPlace place)
{
    /* A blocking copy of managed memory may return early, like one between device memories. */
    if (place == CUDA_MANAGED && !is_synthetic(copy->command.t))
        real_cuStreamSynchronize(copy->command.stream);
    put_memory(copy->command.t, role, region, 0);
}

void cuda_end_copy(const CudaCopy *copy, bool failed)
{
    if (!copy->command.t)
        return;
    cuda_capture_download(&copy->command, copy->ends.target, copy->output, failed);
    if (failed || (copy->source == CUDA_DEVICE && copy->target == CUDA_DEVICE))
        return;
    if (copy->target == CUDA_DEVICE) {
        if (!is_in_stream_order(copy, copy->source))
            capture_now(copy, "input", copy->ends.source, copy->source);
    } else if (copy->source == CUDA_DEVICE) {
        if (!is_in_stream_order(copy, copy->target))
            capture_now(copy, "output", copy->ends.target, copy->target);
    } else if (copy->target != CUDA_PAGEABLE) {
        cuda_host_memory_will_change(&copy->command);
    }
}

void cuda_expand_batch(Thread *t, void **targets, void **sources, uint64_t *sizes, size_t count,
                       void *stream)
{
    if (!cuda_program(t) || cuda_is_capturing(stream) || !are_readable(t, targets, count, 8)
        || !are_readable(t, sources, count, 8) || !are_readable(t, sizes, count, 8))
        return;
    cuda_begin_expansion(stream);
    for (size_t i = 0; i < count; i++) {
        cuda_prepare_copy(t, stream, cuda_linear(targets[i], sources[i], sizes[i]));
        synthetic_cuMemcpyAsync(t, NULL, targets[i], sources[i], sizes[i], stream);
    }
}

void cuda_fill(const CudaCommand *command, Region region, const void *pattern, size_t size)
{
    Thread *t = command->t;
    if (!t || !region_bytes(region))
        return;
    begin_note(t, "fill", 4);
    key_end(t, region, cuda_place_of(region.start));
    put_text(t, "pattern");
    put_region_data(t, span(pattern, size));
}

void cuda_end_fill(const CudaCommand *command, const void *address)
{
    if (command->t && cuda_place_of(address) != CUDA_DEVICE)
        cuda_host_memory_will_change(command);
}
