/* A random but valid and race-free program: random_program [SEED [rounds]]. The seed chooses the
 * commands and the data, so two runs do the same. Any trace of it must replay to a match.
 *
 * Each command waits for the last one on the same allocation, whichever queue that was on. So the
 * device's result is that of running them in the order enqueued, as the host's model does.
 */
#include "support.h"
#include "../rounds.h"

enum { SIZE = 4 * PAGE, ROOTS = 5, VIEWS = 12, PICTURES = 7, PIXELS = SIZE / 4 };
enum { COMMANDS = 200, COMMANDS_IN_A_ROUND = 40, MAX_PENDING = 32, GROUP = 16 };

/* An allocation, with what it will hold once all commands so far have run. */
typedef struct { unsigned char model[SIZE]; cl_event last; } Root;

/* A buffer or a sub-buffer. */
typedef struct { Root *root; cl_mem buffer; unsigned char *model; size_t size; } View;

/* An image with pixels of four bytes. It may lie in a buffer. */
typedef struct { View view; size_t extent[3]; } Picture;

typedef struct { size_t at, size; } Span;

/* Host memory that a command still uses. For a read, wanted is what it must end up holding. */
typedef struct { unsigned char *host, *wanted; size_t size; } Pending;

typedef struct { size_t at[3], row, slice; } Layout;

static const char *source =
    "kernel void blend(global uchar *out, global const uchar *in, uint key) {\n"
    "    size_t i = get_global_id(0);\n"
    "    out[i] = out[i] * 3 + in[i] + key;\n"
    "}\n"
    "kernel void paint(write_only image2d_t out, read_only image1d_buffer_t in) {\n"
    "    int i = get_global_id(0);\n"
    "    write_imageui(out, (int2)(i % 64, i / 64), read_imageui(in, i));\n"
    "}\n";

static Device dev;
static cl_kernel blend, paint;
static cl_command_queue queues[3];
static size_t queue_count, pending_count;
static Root roots[ROOTS + PICTURES];
static View views[VIEWS];
static Picture pictures[PICTURES]; /* the first is 2D, and the last two lie in buffers */
static Root *const hidden = &roots[ROOTS - 1]; /* the host has no access to it */
static Pending pending[MAX_PENDING];
static cl_event gate; /* a user event that has not been set yet */
static uint64_t state;

/* The command being put together. */
static struct { cl_command_queue queue; cl_uint count; cl_event waits[3], done; Root *roots[2]; } next;

#define EVENTS next.count, next.count ? next.waits : NULL, &next.done

/* A linear congruential generator, so that a seed means the same under every C library. */
static size_t below(size_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static View *any_view(void)
{
    return &views[below(VIEWS)];
}

static void fill_seeded(void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)data)[i] = below(256);
}

static View *host_view(void)
{
    View *view = any_view();
    return view->root != hidden ? view : host_view();
}

static View *view_apart_from(const View *other)
{
    View *view = any_view();
    return view->root != other->root ? view : view_apart_from(other);
}

static Span any_span(size_t size, size_t unit)
{
    size_t at = below(size / unit);
    return (Span){at * unit, (1 + below(size / unit - at)) * unit};
}

static void open_any_gate(void)
{
    if (!gate)
        return;
    open_gate(gate);
    CHECK(clReleaseEvent(gate));
    gate = NULL;
}

/* A blocking command must not end up behind a gate that only this thread can open. */
static void begin(cl_bool blocking, View *view, View *other)
{
    if (blocking || below(8) == 0)
        open_any_gate();
    else if (!gate && below(6) == 0)
        gate = CREATE(clCreateUserEvent, dev.context);
    next.queue = queues[below(queue_count)];
    next.count = 0;
    next.roots[0] = view->root;
    next.roots[1] = other ? other->root : NULL;
    if (gate && below(2))
        next.waits[next.count++] = gate;
    for (int i = 0; i < 2; i++) {
        cl_event last = next.roots[i] ? next.roots[i]->last : NULL;
        if (last && (!next.count || next.waits[next.count - 1] != last))
            next.waits[next.count++] = last;
    }
}

static void end(void)
{
    for (int i = 0; i < 2 && next.roots[i]; i++) {
        if (next.roots[i]->last)
            CHECK(clReleaseEvent(next.roots[i]->last));
        CHECK(clRetainEvent(next.roots[i]->last = next.done));
    }
    CHECK(clReleaseEvent(next.done));
    CHECK(clFlush(next.queue));
}

static Pending new_transfer(size_t size, int reading)
{
    Pending transfer = {malloc(size), reading ? malloc(size) : NULL, size};
    EXPECT(transfer.host && (transfer.wanted || !reading));
    fill_seeded(transfer.host, size);
    if (reading)
        memcpy(transfer.wanted, transfer.host, size);
    return transfer;
}

static void retire(Pending transfer)
{
    EXPECT(!transfer.wanted || memcmp(transfer.host, transfer.wanted, transfer.size) == 0);
    explicit_bzero(transfer.host, transfer.size);
    free(transfer.host);
    free(transfer.wanted);
}

/* Learns that everything has completed, by one of three routes. */
static void settle(void)
{
    open_any_gate();
    size_t route = below(3);
    for (size_t i = 0; route == 0 && i < queue_count; i++)
        CHECK(clFinish(queues[i]));
    for (int i = 0; route != 0 && i < ROOTS + PICTURES; i++) {
        cl_event last = roots[i].last;
        if (last && route == 1)
            CHECK(clWaitForEvents(1, &last));
        while (last && route == 2 &&
               QUERY(cl_int, clGetEventInfo, last, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE)
            usleep(200);
    }
    while (pending_count)
        retire(pending[--pending_count]);
}

static void end_transfer(Pending transfer, cl_bool blocking)
{
    end();
    if (blocking)
        retire(transfer);
    else
        pending[pending_count++] = transfer;
    if (pending_count == MAX_PENDING)
        settle();
}

static void transfer_span(void)
{
    View *view = host_view();
    Span span = any_span(view->size, 1);
    cl_bool blocking = below(4) == 0, reading = below(2);
    Pending transfer = new_transfer(span.size, reading);
    begin(blocking, view, NULL);
    if (reading) {
        memcpy(transfer.wanted, view->model + span.at, span.size);
        CHECK(clEnqueueReadBuffer(next.queue, view->buffer, blocking, span.at, span.size,
                                  transfer.host, EVENTS));
    } else {
        memcpy(view->model + span.at, transfer.host, span.size);
        CHECK(clEnqueueWriteBuffer(next.queue, view->buffer, blocking, span.at, span.size,
                                   transfer.host, EVENTS));
    }
    end_transfer(transfer, blocking);
}

/* A region and its layout are small enough to fit in a page, and so in any view. */
static void choose_region(size_t region[3])
{
    region[0] = 1 + below(40);
    region[1] = 1 + below(6);
    region[2] = 1 + below(3);
}

static Layout any_layout(const size_t region[3])
{
    Layout layout;
    for (int i = 0; i < 3; i++)
        layout.at[i] = below(3);
    layout.row = layout.at[0] + region[0] + below(16);
    layout.slice = layout.row * (layout.at[1] + region[1] + below(3));
    return layout;
}

static size_t row_start(Layout layout, size_t y, size_t z)
{
    return (layout.at[2] + z) * layout.slice + (layout.at[1] + y) * layout.row + layout.at[0];
}

static void copy_rows(unsigned char *to, Layout to_layout, const unsigned char *from,
                      Layout from_layout, const size_t region[3])
{
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            memcpy(to + row_start(to_layout, y, z), from + row_start(from_layout, y, z), region[0]);
}

static void transfer_rectangle(void)
{
    View *view = host_view();
    size_t region[3];
    choose_region(region);
    Layout device = any_layout(region), host = any_layout(region);
    cl_bool blocking = below(4) == 0, reading = below(2);
    Pending transfer =
        new_transfer(row_start(host, region[1] - 1, region[2] - 1) + region[0], reading);
    begin(blocking, view, NULL);
    if (reading) {
        copy_rows(transfer.wanted, host, view->model, device, region);
        CHECK(clEnqueueReadBufferRect(next.queue, view->buffer, blocking, device.at, host.at, region,
                                      device.row, device.slice, host.row, host.slice, transfer.host,
                                      EVENTS));
    } else {
        copy_rows(view->model, device, transfer.host, host, region);
        CHECK(clEnqueueWriteBufferRect(next.queue, view->buffer, blocking, device.at, host.at,
                                       region, device.row, device.slice, host.row, host.slice,
                                       transfer.host, EVENTS));
    }
    end_transfer(transfer, blocking);
}

static void copy_span(void)
{
    View *from = any_view(), *to = view_apart_from(from);
    Span span = any_span(from->size < to->size ? from->size : to->size, 1);
    size_t at = below(to->size - span.size + 1);
    memcpy(to->model + at, from->model + span.at, span.size);
    begin(CL_FALSE, from, to);
    CHECK(clEnqueueCopyBuffer(next.queue, from->buffer, to->buffer, span.at, at, span.size, EVENTS));
    end();
}

/* Between whole buffers only: PoCL 3.1 crashes on a sub-buffer here. */
static void copy_rectangle(void)
{
    size_t first = below(ROOTS);
    View *from = &views[first], *to = &views[(first + 1 + below(ROOTS - 1)) % ROOTS];
    size_t region[3];
    choose_region(region);
    Layout in = any_layout(region), out = any_layout(region);
    copy_rows(to->model, out, from->model, in, region);
    begin(CL_FALSE, from, to);
    CHECK(clEnqueueCopyBufferRect(next.queue, from->buffer, to->buffer, in.at, out.at, region,
                                  in.row, in.slice, out.row, out.slice, EVENTS));
    end();
}

static void fill_span(View *view, Span span, size_t unit)
{
    _Alignas(128) unsigned char pattern[128];
    fill_seeded(pattern, unit);
    for (size_t i = 0; i < span.size; i++)
        view->model[span.at + i] = pattern[i % unit];
    begin(CL_FALSE, view, NULL);
    CHECK(clEnqueueFillBuffer(next.queue, view->buffer, pattern, unit, span.at, span.size, EVENTS));
    end();
}

static void fill(void)
{
    View *view = any_view();
    size_t unit = 1 << below(8);
    fill_span(view, any_span(view->size, unit), unit);
}

static void map(void)
{
    static const cl_map_flags kinds[] = {CL_MAP_READ, CL_MAP_WRITE, CL_MAP_READ | CL_MAP_WRITE,
                                         CL_MAP_WRITE_INVALIDATE_REGION};
    View *view = host_view();
    Span span = any_span(view->size, 1);
    cl_map_flags flags = kinds[below(COUNT(kinds))];
    cl_bool blocking = below(2);
    begin(blocking, view, NULL);
    unsigned char *mapped = CREATE(clEnqueueMapBuffer, next.queue, view->buffer, blocking, flags,
                                   span.at, span.size, EVENTS);
    end();
    if (!blocking) {
        open_any_gate();
        CHECK(clWaitForEvents(1, &view->root->last));
    }

    Span changed = {0, span.size};
    if (flags != CL_MAP_WRITE_INVALIDATE_REGION) {
        EXPECT(memcmp(mapped, view->model + span.at, span.size) == 0);
        changed = any_span(span.size, 1);
    }
    if (flags != CL_MAP_READ) {
        fill_seeded(mapped + changed.at, changed.size);
        memcpy(view->model + span.at, mapped, span.size);
    }
    begin(CL_FALSE, view, NULL);
    CHECK(clEnqueueUnmapMemObject(next.queue, view->buffer, mapped, EVENTS));
    end();
}

/* One group size, since PoCL compiles a kernel again for each. */
static void enqueue_span(cl_kernel kernel, Span span)
{
    CHECK(clEnqueueNDRangeKernel(next.queue, kernel, 1, &span.at, &span.size, &(size_t){GROUP}, EVENTS));
}

static void prepare_blend(View *out, View *in, Span span)
{
    cl_uint key = below(256);
    for (size_t i = span.at; i < span.at + span.size; i++)
        out->model[i] = out->model[i] * 3 + in->model[i] + key;
    SET_ARG(blend, 0, out->buffer);
    SET_ARG(blend, 1, in->buffer);
    SET_ARG(blend, 2, key);
}

static void run_blend(void)
{
    View *out = any_view(), *in = view_apart_from(out);
    Span span = any_span(in->size < out->size ? in->size : out->size, GROUP);
    prepare_blend(out, in, span);
    begin(CL_FALSE, out, in);
    enqueue_span(blend, span);
    end();
}

/* Two queues work on the halves of one buffer, with no order between them. */
static void run_halves(void)
{
    View *out = any_view(), *in = view_apart_from(out);
    size_t half = (in->size < out->size ? in->size : out->size) / 2;
    prepare_blend(out, in, (Span){0, 2 * half});
    begin(CL_TRUE, out, in);
    cl_event halves[2];
    for (int i = 0; i < 2; i++) {
        next.queue = queues[i];
        enqueue_span(blend, (Span){i * half, half});
        CHECK(clFlush(next.queue));
        halves[i] = next.done;
    }
    CHECK(clEnqueueMarkerWithWaitList(next.queue, 2, halves, &next.done));
    release_events(2, halves);
    end();
}

static void run_paint(void)
{
    View *out = &pictures[0].view, *in = &pictures[PICTURES - 1 - below(2)].view;
    Span span = any_span(in->size / 4, GROUP);
    memcpy(out->model + 4 * span.at, in->model + 4 * span.at, 4 * span.size);
    SET_ARG(paint, 0, out->buffer);
    SET_ARG(paint, 1, in->buffer);
    begin(CL_FALSE, out, in);
    enqueue_span(paint, span);
    end();
}

/* A box of at most a page, in pixels and in bytes, with its layouts in the image and packed. */
typedef struct { size_t at[3], region[3], bytes[3], size; Layout image, packed; } Box;

static Box any_box(const Picture *picture)
{
    static const size_t largest[3] = {40, 6, 3};
    Box box;
    for (int i = 0; i < 3; i++) {
        Span span = any_span(picture->extent[i], 1);
        box.at[i] = span.at;
        box.region[i] = box.bytes[i] = span.size < largest[i] ? span.size : largest[i];
    }
    box.bytes[0] *= 4;
    box.size = box.bytes[0] * box.bytes[1] * box.bytes[2];
    size_t row = 4 * picture->extent[0];
    box.image = (Layout){{4 * box.at[0], box.at[1], box.at[2]}, row, row * picture->extent[1]};
    box.packed = (Layout){{0, 0, 0}, box.bytes[0], box.bytes[0] * box.bytes[1]};
    return box;
}

static void transfer_pixels(void)
{
    Picture *picture = &pictures[below(PICTURES)];
    View *view = &picture->view;
    Box box = any_box(picture);
    cl_bool blocking = below(4) == 0, reading = below(2);
    Pending transfer = new_transfer(box.size, reading);
    begin(blocking, view, NULL);
    if (reading) {
        copy_rows(transfer.wanted, box.packed, view->model, box.image, box.bytes);
        CHECK(clEnqueueReadImage(next.queue, view->buffer, blocking, box.at, box.region, 0, 0,
                                 transfer.host, EVENTS));
    } else {
        copy_rows(view->model, box.image, transfer.host, box.packed, box.bytes);
        CHECK(clEnqueueWriteImage(next.queue, view->buffer, blocking, box.at, box.region, 0, 0,
                                  transfer.host, EVENTS));
    }
    end_transfer(transfer, blocking);
}

/* Not with an image that lies in a buffer: PoCL 3.1 crashes on that. */
static void copy_pixels(void)
{
    Picture *picture = &pictures[below(PICTURES - 2)];
    View *image = &picture->view, *buffer = &views[below(ROOTS)];
    Box box = any_box(picture);
    size_t at = 4 * below((SIZE - box.size) / 4);
    begin(CL_FALSE, image, buffer);
    if (below(2)) {
        copy_rows(buffer->model + at, box.packed, image->model, box.image, box.bytes);
        CHECK(clEnqueueCopyImageToBuffer(next.queue, image->buffer, buffer->buffer, box.at,
                                         box.region, at, EVENTS));
    } else {
        copy_rows(image->model, box.image, buffer->model + at, box.packed, box.bytes);
        CHECK(clEnqueueCopyBufferToImage(next.queue, buffer->buffer, image->buffer, at, box.at,
                                         box.region, EVENTS));
    }
    end();
}

static void create_root(int index)
{
    static const cl_mem_flags kinds[] = {0, CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR,
                                         CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR,
                                         CL_MEM_USE_HOST_PTR};
    static _Alignas(PAGE) unsigned char host[ROOTS][SIZE];
    Root *root = &roots[index];
    cl_mem_flags flags = kinds[below(COUNT(kinds))];
    int has_data = (flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR)) != 0;
    fill_seeded(root->model, SIZE);
    memcpy(host[index], root->model, SIZE);
    cl_mem buffer = CREATE(clCreateBuffer, dev.context,
                           flags | (root == hidden ? CL_MEM_HOST_NO_ACCESS : 0), SIZE,
                           has_data ? host[index] : NULL);
    views[index] = (View){root, buffer, root->model, SIZE};
    if (!has_data)
        fill_span(&views[index], (Span){0, SIZE}, 16);
}

static void create_pictures(void)
{
    static const cl_image_desc shapes[PICTURES] = {
        {CL_MEM_OBJECT_IMAGE2D, 64, .image_height = 64},
        {CL_MEM_OBJECT_IMAGE1D, .image_width = PIXELS},
        {CL_MEM_OBJECT_IMAGE1D_ARRAY, 128, .image_array_size = 32},
        {CL_MEM_OBJECT_IMAGE2D_ARRAY, 32, 16, .image_array_size = 8},
        {CL_MEM_OBJECT_IMAGE3D, 32, 16, .image_depth = 8},
        {CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = PIXELS},
        {CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = PIXELS / 2},
    };
    for (int i = 0; i < PICTURES; i++) {
        cl_image_desc shape = shapes[i];
        View *in = shape.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER ? &views[below(ROOTS - 1)] : NULL;
        Root *root = in ? in->root : &roots[ROOTS + i];
        if (in)
            shape.buffer = in->buffer;
        else
            fill_seeded(root->model, SIZE);
        cl_mem image = CREATE(clCreateImage, dev.context, in ? 0 : CL_MEM_COPY_HOST_PTR,
                              &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, &shape,
                              in ? NULL : root->model);
        size_t rows = shape.image_height ?: shape.image_array_size ?: 1;
        size_t slices = shape.image_height ? shape.image_depth ?: shape.image_array_size ?: 1 : 1;
        pictures[i] = (Picture){{root, image, root->model, 4 * shape.image_width * rows * slices},
                                {shape.image_width, rows, slices}};
    }
}

static View new_sub_buffer(void)
{
    View *parent = &views[below(ROOTS)];
    Span span = any_span(SIZE, PAGE);
    cl_buffer_region region = {span.at, span.size};
    cl_mem buffer = CREATE(clCreateSubBuffer, parent->buffer, 0, CL_BUFFER_CREATE_TYPE_REGION,
                           &region);
    return (View){parent->root, buffer, parent->model + span.at, span.size};
}

static void replace_sub_buffer(void)
{
    View *view = &views[ROOTS + below(VIEWS - ROOTS)];
    settle();
    CHECK(clReleaseMemObject(view->buffer));
    *view = new_sub_buffer();
}

int main(int argc, char **argv)
{
    static void (*const commands[])(void) = {
        transfer_span, transfer_span, transfer_span, transfer_rectangle, transfer_rectangle,
        copy_span,     copy_rectangle, fill,         map,                run_blend, run_blend,
        run_halves,    run_paint,     transfer_pixels, transfer_pixels,    copy_pixels};
    state = argc > 1 ? strtoull(argv[1], NULL, 0) : 1;
    below(1);
    dev = open_device();
    cl_program program = build_source(&dev, source, NULL);
    blend = CREATE(clCreateKernel, program, "blend");
    paint = CREATE(clCreateKernel, program, "paint");
    CHECK(clReleaseProgram(program));
    cl_command_queue_properties unordered =
        QUERY(cl_command_queue_properties, clGetDeviceInfo, dev.id, CL_DEVICE_QUEUE_PROPERTIES) &
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    queue_count = 2 + below(2);
    for (size_t i = 0; i < queue_count; i++)
        queues[i] = with_new_queue(&dev, below(2) ? unordered : 0).queue;
    for (int i = 0; i < ROOTS; i++)
        create_root(i);
    for (int i = ROOTS; i < VIEWS; i++)
        views[i] = new_sub_buffer();
    create_pictures();

    do {
        for (int i = 0; i < (argc > 2 ? COMMANDS_IN_A_ROUND : COMMANDS); i++) {
            commands[below(COUNT(commands))]();
            if (below(30) == 0)
                replace_sub_buffer();
        }
    } while (argc > 2 && next_round());
    settle();

    for (int i = 0; i < ROOTS; i++) {
        static unsigned char result[SIZE];
        if (&roots[i] == hidden)
            CHECK(clEnqueueCopyBuffer(dev.queue, views[i].buffer, views[0].buffer, 0, 0, SIZE, NO_EVENTS));
        read_buffer(&dev, views[&roots[i] == hidden ? 0 : i].buffer, SIZE, result);
        EXPECT(memcmp(result, roots[i].model, SIZE) == 0);
        if (roots[i].last)
            CHECK(clReleaseEvent(roots[i].last));
    }
    for (int i = 0; i < PICTURES; i++)
        CHECK(clReleaseMemObject(pictures[i].view.buffer));
    for (int i = VIEWS - 1; i >= 0; i--)
        CHECK(clReleaseMemObject(views[i].buffer));
    for (size_t i = 0; i < queue_count; i++)
        CHECK(clReleaseCommandQueue(queues[i]));
    CHECK(clReleaseKernel(blend));
    CHECK(clReleaseKernel(paint));
    close_device(&dev);
    return 0;
}
