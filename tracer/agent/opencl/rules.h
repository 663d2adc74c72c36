/* OpenCL's capture rules, as its table names them. */
#pragma once
#include "table.h"
#include "core/pending.h"
#include "profiling.h"
#include "snapshot.h"
#include "kernels.h"

/* describe.c */
void describe_device(Thread *t, Object *device);
void describe_context(Thread *t, Object *context);
void describe_kernel(Thread *t, Object *kernel);
/* The caller frees the list. */
void **devices_of(void *context, size_t *count);

/* Asks a clGet*Info for a value of fixed size. It is zero if the driver refuses. */
#define ASK(type, function, ...)                                      \
    ({                                                                \
        type answer_ = {0};                                           \
        real_##function(__VA_ARGS__, sizeof answer_, &answer_, NULL); \
        answer_;                                                      \
    })

/* Asks for an answer of any size, with a NUL after it. The caller frees it. */
#define ASK_ALL(size, function, ...)                           \
    ({                                                         \
        size = 0;                                              \
        real_##function(__VA_ARGS__, 0, NULL, &size);          \
        void *answer_ = allocate(size + 1);                    \
        if (size)                                              \
            real_##function(__VA_ARGS__, size, answer_, NULL); \
        answer_;                                               \
    })

#include "references.h"

static inline bool is_known(const void *handle, unsigned kind)
{
    Object *object = find_object(handle);
    return object && kind_of(object) == kind;
}

/* elements.c */
void note_elements(Thread *t, void *kernel, unsigned index, size_t size, const void *value);
Elements elements_of(void *buffer);

/* The array, with room for one more item than `count`. It doubles as that passes a power of two. */
static inline void *with_room(void *items, size_t count, size_t item_size)
{
    if (!(count & (count - 1)) && !(items = realloc(items, (2 * count + 1) * item_size)))
        abort();
    return items;
}

/* regions.c */
size_t color_size(void *image);
Region rectangle_at(const uint8_t *base, const uint64_t *origin, const uint64_t *size,
                    size_t row_pitch, size_t slice_pitch);
Region pixels_at(void *image, const void *start, const uint64_t *size, size_t row_pitch,
                 size_t slice_pitch);
void measure_image(void *image, uint64_t size[3]);
Region whole_image_at(void *image, const void *start, size_t row_pitch, size_t slice_pitch);

/* mipmaps.c. All the bytes of an image are those of its levels, one after another. */
typedef struct {
    unsigned count; /* of the levels so far */
    uint64_t origin[4], pixels[3];
    size_t offset, size; /* in bytes */
} Level;

void note_levels(const struct image_desc *shape);
unsigned origin_length(void *image);
/* Start with a level of zeros. Once this gives false, its offset is the size of them all. */
bool next_level(void *image, Level *level);

/* events.c */
extern const EventApi opencl_events;

typedef struct {
    void *queue;
    bool blocking;
    uint64_t follows; /* `last_ticket`, before it was enqueued */
    void **event;    /* where the driver puts the command's event, if anywhere */
    void *own_event; /* for when the program asks for none */
} Command;

static inline void **event_for(Command *command, void **event, bool needed)
{
    return command->event = event || !needed ? event : &command->own_event;
}

static inline void end_command(Command *command)
{
    if (command->own_event)
        real_clReleaseEvent(command->own_event);
}

static inline void place_event(void *event, uint64_t ticket)
{
    Object *object = ticket ? find_object(event) : NULL;
    if (object)
        object->follows = ticket;
}

/* `add_pending`, for a command that the driver has accepted. */
void follow(Thread *t, const Command *command, Purpose purpose, Region region, uint64_t object);
/* `settle_ahead`, for events that are complete. */
void settle_ahead_of(Thread *t, void *const *events, size_t count);
void saw_event_info(Thread *t, void *event, unsigned name, void *answer);
/* After a user event is set: the window may close before the program next waits for anything. */
void finish_snapshot_reads(Thread *t);
/* A gate is a user event that has not been set, so commands may be waiting for it. */
void close_gate(void *event);
void open_gate(void *event);
bool may_be_held_back(void);

static inline void accepted(Thread *t, const Command *command)
{
    if (command->blocking)
        settle(t, NULL);
}

#include "host_watch.h"

/* transfers.c */
struct Mapping;
/* False for device memory that came from another API or an unknown extension: a read would fault. */
bool can_capture(Thread *t, const void *address);
void capture_initial(Thread *t, Region region);
void capture_write(Thread *t, const Command *command, Region region);
void capture_read(Thread *t, const Command *command, Region region);
void capture_map(Thread *t, const Command *command, void *owner, uint64_t flags, Region region);
bool has_mapping(Thread *t, void *owner, void *start);
/* Whether a recorded map has given the host some of the allocation that this object lies in. */
bool is_mapped_for_writing(void *memory);
struct Mapping *begin_unmap(Thread *t, void *owner, void *start);
void follow_unmap(Thread *t, const Command *command, const struct Mapping *mapping);
void end_unmap(struct Mapping *mapping, int status);

#include "allocations.h"
#include "command_buffers.h"

/* extensions.c */
void *wrap_extension(Thread *t, void *platform, const char *name, void *target);
/* The driver's own function, or NULL. Each platform has another. */
void *extension_function(void *context, const char *name);
#define EXTENSION(context, name) ((__typeof__(real_##name))extension_function(context, #name))

/* launch_outputs.c. The first may replace the launch's wait list, until `forget_reads`. */
bool keep_inputs(Thread *t, void *queue, void *kernel, uint32_t *wait_count, void ***wait_list);
void keep_outputs(Thread *t, const Command *launch, void *kernel, bool has_inputs);

/* programs.c */
void remember_source(void *program, unsigned count, const char **strings, const uint64_t *lengths);
void capture_includes(Thread *t, void *program, const char *options, unsigned header_count,
                      void **headers, const char **header_names);
void note_build_log(Thread *t, void *program, int status);
void note_saved_binaries(Thread *t, void *program, void **binaries, size_t list_size);
void note_loaded_binary(Thread *t, const void *binary, size_t size);

/* callbacks.c */
void reroute(void **function, void **user_data, void *trampoline);
void reroute_event(void *event, void **function, void **user_data);
void on_object(void *object, void *closure);
void on_linked(void *program, void *closure);
void on_context_error(const char *text, const void *detail, size_t size, void *closure);
void begin_svm_free(Thread *t, unsigned count, void **pointers, void **function, void **user_data);
/* begin_callback, and `settle`: being called back tells the program of completions. */
Callback begin_notification(void *complete_event, uint64_t event_id);

/* native.c: returns memory to free once the command is enqueued. */
void *reroute_native(Thread *t, void **function, void **block, uint64_t *size, unsigned count,
                     void **buffers, void ***places);

/* sharing.c */
void describe_shared(Thread *t, void *memory);
void capture_acquired(Thread *t, const Command *acquire, unsigned count, void **objects);
void capture_released(Thread *t, void *queue, unsigned count, void **objects, unsigned wait_count,
                      void **wait_list);
