/* Objects shared with GL or EGL. Their contents are an input at acquire and a result at release,
 * so the agent reads them at both, with commands of its own. */
#include "rules.h"

static bool is_image(void *memory) { return is_known(memory, KIND_IMAGE); }

void describe_shared(Thread *t, void *memory)
{
    struct image_format format = {0, 0};
    uint64_t size[3] = {ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE), 1, 1};
    if (is_image(memory)) {
        format = ASK(struct image_format, clGetImageInfo, memory, CL_IMAGE_FORMAT);
        measure_image(memory, size);
    }
    begin_note(t, "shared", 4);
    key_uint(t, "type", ASK(uint32_t, clGetMemObjectInfo, memory, CL_MEM_TYPE));
    key_uint(t, "order", format.image_channel_order);
    key_uint(t, "channel_type", format.image_channel_data_type);
    put_text(t, "size");
    put_array(t, 3);
    for (int i = 0; i < 3; i++)
        put_uint(t, size[i]);
}

static void read_contents(Thread *t, void *queue, void *memory, Purpose purpose,
                          unsigned wait_count, void **wait_list)
{
    bool is_unordered = ASK(uint64_t, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES)
                        & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    /* Our barrier could block commands that the program waits for before it sets its user event. */
    if (is_unordered && may_be_held_back()) {
        begin_note(t, "unread", 0);
        return;
    }
    Command read = {.queue = queue};
    void **event = event_for(&read, NULL, true);
    uint64_t origin[4] = {0}, pixels[3];
    size_t size = is_image(memory) ? region_bytes(whole_image_at(memory, NULL, 0, 0))
                                   : ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
    void *copy = allocate(size);
    int32_t status;
    if (is_image(memory)) {
        measure_image(memory, pixels);
        status = real_clEnqueueReadImage(queue, memory, false, origin, pixels, 0, 0, copy,
                                         wait_count, wait_list, event);
    } else {
        status = real_clEnqueueReadBuffer(queue, memory, false, 0, size, copy, wait_count,
                                          wait_list, event);
    }
    if (status != CL_SUCCESS) {
        free(copy);
        begin_note(t, "unread", 0);
        return;
    }
    follow(t, &read, purpose, span(copy, size), find_object(memory)->id);
    if (is_unordered)
        real_clEnqueueBarrierWithWaitList(queue, 1, event, NULL);
    end_command(&read);
}

static void read_all(Thread *t, void *queue, unsigned count, void **objects, Purpose purpose,
                     unsigned wait_count, void **wait_list)
{
    if (t->session->calls_only)
        return;
    settle(t, NULL);
    for (unsigned i = 0; i < count; i++)
        if (is_image(objects[i]) || is_known(objects[i], KIND_BUFFER))
            read_contents(t, queue, objects[i], purpose, wait_count, wait_list);
}

void capture_acquired(Thread *t, const Command *acquire, unsigned count, void **objects)
{
    read_all(t, acquire->queue, count, objects, AWAIT_CONTENTS, *acquire->event != NULL,
             *acquire->event ? acquire->event : NULL);
    /* With the event, the program can set another queue to work before those reads are done. */
    void *marker;
    if (!acquire->own_event && !t->session->calls_only && !may_be_held_back()
        && real_clEnqueueMarkerWithWaitList(acquire->queue, 0, NULL, &marker) == CL_SUCCESS) {
        await_event(acquire->queue, marker);
        real_clReleaseEvent(marker);
    }
}

void capture_released(Thread *t, void *queue, unsigned count, void **objects, unsigned wait_count,
                      void **wait_list)
{
    if (is_known(queue, KIND_QUEUE) && readable(t, objects, count * sizeof *objects))
        read_all(t, queue, count, objects, AWAIT_OUTPUT, wait_count, wait_list);
}
