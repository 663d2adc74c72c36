/* The capture rules that CUDA's table names. Where a rule takes `t`, NULL means that the call is
 * not being recorded, and the rule only keeps track. */
#pragma once
#include "table.h"
#include "timing.h"

typedef struct CudaModule CudaModule;
typedef struct CudaTimer CudaTimer;

/* exclusion.c */

/* Begins each call that gives the device work. */
#define CUDA_COMMAND __attribute__((cleanup(cuda_leave_command))) const bool cuda_is_outermost = cuda_enter_command()
bool cuda_enter_command(void);
void cuda_leave_command(const bool *is_outermost);
/* Holds back new commands, and guards the table of device memory. It may be nested, and a command
 * that does not unlock it holds it until it returns. */
void cuda_lock(void);
void cuda_unlock(void);
bool cuda_others_are_issuing(void);

/* contexts.c */

typedef struct {
    struct CudaQueue *queues;
    CudaTimer *idle;
    void *reference; /* an event, at `reference_ns` on the device's clock */
    int64_t reference_ns;
} CudaTiming;

/* Never freed. */
typedef struct CudaContext {
    struct CudaContext *next;
    void *handle;
    int device;
    bool is_primary, has_ended;
    uint64_t described_in, settled_in;
    CudaTiming timing;
} CudaContext;

CudaContext *cuda_current_context(void); /* or NULL */
/* The current context's id. A recording's first use of it also says what its device is. */
uint64_t cuda_context(Thread *t);
int cuda_architecture(int device); /* 90 for sm_90 */
void cuda_context_created(Thread *t, void *handle, int device);
void cuda_context_destroyed(Thread *t, void *handle);
void cuda_primary_context_left(Thread *t, int device, bool is_reset);
/* The handle now stands for another object, which gets a new id when it is next used. */
void cuda_renumber(void *handle);

/* commands.c: what all work on a stream has in common. */

typedef struct {
    Thread *t; /* NULL if the command is another runtime's, or is being captured into a graph */
    void *stream;
    bool blocking;
} CudaCommand;

extern bool cuda_may_capture;

static inline void *cuda_per_thread(void *stream) { return stream ?: (void *)2; }

/* The thread, if this is a recorded call of the program's own. */
static inline Thread *cuda_program(Thread *t) { return t && !t->nesting.in_runtime ? t : NULL; }

/* Tells recordings apart, for state that says which of them has had a note. */
static inline uint64_t cuda_recording(const Thread *t) { return t->segment; }

/* Counts a frequent query, and says whether that is all that it gets. */
static inline bool cuda_only_counts_query(void)
{
    Session *s = session;
    return s->active && !is_left_out(s, FUNCTION_cuCtxGetDevice) && NEXT(s->frequent_queries) > RECORDED_QUERIES;
}

bool cuda_is_capturing(void *stream);
CudaCommand cuda_begin_command(Thread *t, void *stream);
bool cuda_has_open_capture(void);
/* Around each call that may begin or end a stream's capture. */
bool cuda_before_capture_call(void *stream);
void cuda_after_capture_call(void *stream, bool was_capturing);
bool cuda_launch_counts(void *stream);
LaunchCount cuda_count_launches(uint64_t count);
void cuda_uncertain(Thread *t, const char *why);
void cuda_wait_for_value(Thread *t, void *stream);
void cuda_check_entry_point(Thread *t, const char *symbol, void **address);

/* stream_capture.c: takes host memory at its place in a stream's order. */

/* Whether work on some stream may still write to host memory. */
bool cuda_host_memory_may_change(void);
void cuda_host_memory_will_change(const CudaCommand *command);
void cuda_host_memory_may_always_change(void);
/* Captures what the command will read. Call it before the command is issued. */
void cuda_capture_input(const CudaCommand *command, Region region);
/* Announces a result in the entry record, and gives its number. */
uint64_t cuda_expect_output(const CudaCommand *command, Region region);
void cuda_capture_output(const CudaCommand *command, Region region, uint64_t number, bool failed);
/* The same for a copy, which may be over within microseconds. */
void cuda_capture_download(const CudaCommand *command, Region region, uint64_t number, bool failed);
/* The synthetic calls between these two stand for the commands of the real call that follows. */
void cuda_begin_expansion(void *stream);
uint64_t cuda_open_expansion(void); /* a number for each, or 0 */
void cuda_host_code_runs_in_expansion(void);
void cuda_end_expansion(Thread *t, bool failed);

/* host_memory.c */

typedef enum { CUDA_DEVICE, CUDA_PINNED, CUDA_MANAGED, CUDA_PAGEABLE } CudaPlace;

typedef struct {
    Region *regions;
    size_t count;
} CudaRegions;

CudaPlace cuda_place_of(const void *address);
void cuda_host_allocated(Thread *t, void *address, size_t size, CudaPlace place);
void cuda_managed_global(Thread *t, void *address, size_t size);
void cuda_forget_host_memory(void *address, size_t size);
bool cuda_is_host_memory(const void *address);
/* Any kernel may follow the pointers to pinned or managed memory that these bytes hold. */
void cuda_host_pointers_escape(const uint8_t *bytes, size_t size);
void cuda_upload_escapes(Thread *t, Region upload);
/* The pinned and managed memory that a kernel with these arguments can reach. Free `regions`.
 * Unless `t` is NULL, it notes those that are new to the recording. */
CudaRegions cuda_host_memory_reached(Thread *t, const uint8_t *arguments, size_t size);

/* device_memory.c. Its variables and structs need `cuda_lock`. */

/* What cuMemCreate made. Never freed. */
typedef struct {
    void *handle;
    size_t size;
    unsigned maps; /* how often it has been mapped */
    uint64_t described_in, born_in;
} CudaPhysical;

typedef struct CudaMemory {
    struct CudaMemory *next, **link, *next_unsaved;
    uint8_t *start;
    size_t size;
    CudaContext *context;
    bool ends_with_context, is_mapping, is_managed;
    CudaPhysical *physical; /* of a mapping, if that is known */
    size_t offset;
    CudaModule *module; /* of a global */
    char *name;
    uint64_t described_in;         /* a recording */
    uint64_t saved_in, reached_in; /* epochs: see core/snapshot.h */
    size_t saved_bytes;
    size_t highest_offset; /* that a command was given */
    uint64_t expansion;    /* of the graph that allocated it */
    bool is_listed, is_kept;
} CudaMemory;

extern CudaMemory *cuda_all_memory;
extern CudaMemory *cuda_freed_unrecorded; /* but allocated in some trace */
extern bool cuda_is_describing;           /* by synthetic calls, which change nothing here */
extern bool cuda_memory_may_be_unknown;

void cuda_put_allocation(Thread *t, const void *address, size_t size);
void cuda_allocated(Thread *t, void *address, size_t size, bool ends_with_context);
void cuda_physical_created(Thread *t, void *handle, size_t size);
CudaPhysical *cuda_physical(void *handle, size_t least_size);
void cuda_mapped(Thread *t, void *address, size_t size, void *handle, size_t offset);
void cuda_add_global(Thread *t, CudaModule *module, const char *name, void *address, size_t size);
void cuda_free(Thread *t, void *address, size_t size);
void cuda_free_in_stream(Thread *t, void *address, void *stream);
/* All that ends with the context, or else the module's globals. */
void cuda_free_all(Thread *t, const CudaContext *context, const CudaModule *module);
/* If calls may have been missed, it asks the driver. */
CudaMemory *cuda_memory_at(const void *address);
/* A graph's own memory does not exist until the graph is launched. */
bool cuda_awaits_graph(const CudaMemory *memory);
/* An array may go on in the mapping that follows. */
CudaMemory *cuda_next_mapping(const CudaMemory *memory);

typedef void CudaFound(CudaMemory *memory, size_t offset, void *data);
/* Reports each aligned word that is an address in device memory. */
void cuda_find_pointers(const uint8_t *bytes, size_t size, bool are_arguments, CudaFound *found, void *data);

/* reads.c */

/* Until the end of the block, this thread's calls do not invalidate a stream's capture. */
#define CUDA_RELAX_CAPTURE __attribute__((cleanup(cuda_restore_capture))) const uint32_t cuda_mode = cuda_relax_capture()
uint32_t cuda_relax_capture(void);
void cuda_restore_capture(const uint32_t *saved);
/* Until the end of the block. */
#define CUDA_IN_CONTEXT(context) __attribute__((cleanup(cuda_pop_context))) const bool cuda_was_pushed = cuda_push_context(context)
bool cuda_push_context(const CudaContext *context);
void cuda_pop_context(const bool *was_pushed);

typedef struct {
    uint32_t status;   /* of the stream */
    const char *doubt; /* why other work may still be running */
} CudaWait;

/* Call these with `cuda_lock` held. */
CudaWait cuda_wait_for_device(Thread *t, void *stream);
typedef void CudaVisit(CudaMemory *memory, size_t offset, uint8_t *bytes, size_t size, void *data);
/* Visits the memory in pieces. Gives the offset at which it stopped, or 0 if it failed. */
size_t cuda_read(Thread *t, CudaMemory *memory, size_t offset, CudaVisit *visit, void *data);
bool cuda_is_uniform(const uint8_t *bytes, size_t size);

/* timers.c */

CudaTimer *cuda_start_timer(const CudaCommand *command); /* NULL if it is not timed */
void cuda_stop_timer(Thread *t, const Frame *call, CudaTimer *timer, bool failed);

/* copies.c */

typedef struct {
    Region target, source; /* NULL for a CUDA array, or if the call is invalid */
} CudaEnds;

typedef struct {
    CudaCommand command;
    CudaEnds ends;
    CudaPlace target, source;
    uint64_t output;
} CudaCopy;

static inline CudaEnds cuda_linear(const void *target, const void *source, size_t size)
{
    return (CudaEnds){span(target, size), span(source, size)};
}

static inline Region cuda_rows(const void *start, size_t width, size_t rows, size_t pitch)
{
    return (Region){start, width, rows, pitch, 1, rows * pitch};
}

CudaEnds cuda_2d(Thread *t, const struct CUDA_MEMCPY2D *copy);
CudaEnds cuda_3d(Thread *t, const void *copy);
CudaCopy cuda_begin_copy(const CudaCommand *command, CudaEnds ends);
void cuda_end_copy(const CudaCopy *copy, bool failed);
void cuda_expand_batch(Thread *t, void **targets, void **sources, uint64_t *sizes, size_t count,
                       void *stream);
void cuda_fill(const CudaCommand *command, Region region, const void *pattern, size_t size);
void cuda_end_fill(const CudaCommand *command, const void *address);

/* modules.c */

struct CudaModule {
    CudaModule *next;
    void *handle;
    bool is_library, owns_image;
    const uint8_t *image; /* NULL if it could not be had, or is unloaded */
    size_t size;
    uint64_t stored_in;
    uint64_t required_in; /* the epoch in which its globals were last saved, for that context */
    const CudaContext *required_for, *looked_up_for;
    bool is_older;    /* than the attach, so its image must be sought */
    Answer variables; /* their names, each ended by a NUL */
};

void cuda_loaded(Thread *t, void *handle, const void *image, bool is_library);
void cuda_loaded_file(Thread *t, void *handle, const char *path, bool is_library);
void cuda_same_module(void *handle, void *library);
void cuda_unload(Thread *t, void *handle);
CudaModule *cuda_module(void *handle);
/* The same, but it takes an unknown one to be older than the attach. */
CudaModule *cuda_any_module(void *handle, bool is_library);
CudaModule *cuda_modules(void);
/* Writes its image, unless this recording has it, and gives its id. */
uint64_t cuda_store_module(Thread *t, CudaModule *module);
void cuda_found_global(Thread *t, void *module, const char *name, void *address, size_t size);

/* kernels.c */

/* Never freed, since another thread may be launching it. */
typedef struct {
    CudaModule *module; /* NULL if no known call loaded it */
    char *name;
    bool is_kernel; /* a CUkernel, and not a CUfunction */
    struct CudaParameters {
        size_t count, bytes;
        struct {
            uint64_t offset, size;
        } each[];
    } *parameters;
    uint64_t described_in;
    uint32_t label;
    const Session *sought_in, *matched_in;
    bool is_selected;
} CudaKernel;

typedef struct {
    uint8_t *bytes; /* as `extra` would pass them; NULL if the call is invalid */
    size_t size;
} CudaArguments;

void cuda_found_kernel(void *handle, void *module, const char *name, bool is_kernel);
void cuda_same_kernel(void *function, void *kernel);
/* With its parameters, if the driver tells them. NULL if the handle is no kernel. */
CudaKernel *cuda_kernel(void *handle);
bool cuda_is_selected(void *handle); /* by `--kernel` */
CudaArguments cuda_pack_into(uint8_t *bytes, const struct CudaParameters *all, void **pointers, void **extra);
/* Free `bytes`. */
CudaArguments cuda_pack_arguments(const CudaKernel *kernel, void **pointers, void **extra);

/* older_code.c */

bool cuda_has_selected_name(const char *symbol); /* as it is, or demangled */
/* By the name of one of its kernels or variables. `registers` tells kernels of one name apart. */
void cuda_find_image(Thread *t, CudaModule *module, const char *name, int registers);
void cuda_find_kernel_image(Thread *t, CudaKernel *kernel, void *handle);
void cuda_look_up_globals(Thread *t, CudaModule *module);

/* launches.c */

typedef struct {
    CudaCommand command;
    CudaKernel *kernel;
    uint32_t label;
    CudaRegions host_memory;
    uint64_t *outputs;
} CudaLaunch;

LaunchCount cuda_count_launch(void *handle, void *stream);
CudaLaunch cuda_begin_launch(const CudaCommand *command, void *handle, void **pointers,
                             void **extra);
void cuda_end_launch(CudaLaunch *launch, bool failed);

/* graphs.c */

typedef struct CudaNode CudaNode;

void cuda_instantiated(void *executable, void *graph);
void cuda_graph_updated(void *executable, void *graph);
CudaNode *cuda_graph_node(void *executable, void *handle);
void cuda_set_kernel_node(CudaNode *node, const void *parameters);
void cuda_set_copy_node(CudaNode *node, const struct CUDA_MEMCPY3D *copy);
void cuda_set_fill_node(CudaNode *node, const void *parameters);
void cuda_set_child_node(CudaNode *node, void *graph);
void cuda_set_node(CudaNode *node, const void *parameters);
void cuda_enable_node(CudaNode *node, bool enabled);
LaunchCount cuda_count_graph(void *executable, void *stream);
void cuda_expand_graph(Thread *t, void *executable, void *stream);

/* snapshot.c */

void cuda_prepare_copy(Thread *t, void *stream, CudaEnds ends); /* or a fill, with no source */
void cuda_prepare_mapping(Thread *t, void *handle, size_t least_size);
void cuda_prepare_arguments(Thread *t, void *stream, void *handle, CudaArguments arguments);
void cuda_prepare_launch(Thread *t, void *stream, void *handle, void **pointers, void **extra);
/* Reads back all the memory that the window's launches could reach. */
void cuda_conclude(Thread *t, void *stream);
void cuda_limit_set(uint32_t limit);
void cuda_called_unmodelled(const char *function);
void cuda_put_doubt(Thread *t);

/* launch_outputs.c */

void cuda_keep_inputs(Thread *t, void *stream, const CudaKernel *kernel, CudaArguments arguments);
void cuda_stop_keeping(const CudaMemory *freed);
/* For all the launches since it was last called, which may be a graph's. */
void cuda_keep_outputs(Thread *t, void *stream, bool was_refused);
