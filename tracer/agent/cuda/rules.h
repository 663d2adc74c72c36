/* The capture rules that CUDA's table names. Where a rule takes `t`, NULL means that the call is
 * not being recorded, and the rule only keeps track. */
#pragma once
#include "table.h"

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
static inline int64_t cuda_recording(const Thread *t) { return t->segment; }

bool cuda_is_capturing(void *stream);
CudaCommand cuda_begin_command(Thread *t, void *stream);
uint64_t cuda_context(Thread *t);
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
/* The synthetic calls between these two stand for the commands of the real call that follows. */
void cuda_begin_expansion(void *stream);
void cuda_host_code_runs_in_expansion(void);
void cuda_end_expansion(Thread *t, bool failed);

/* allocations.c */

typedef enum { CUDA_DEVICE, CUDA_PINNED, CUDA_MANAGED, CUDA_PAGEABLE } CudaPlace;

typedef struct {
    Region *regions;
    size_t count;
} CudaRegions;

CudaPlace cuda_place_of(const void *address);
void cuda_allocated(Thread *t, void *address, size_t size);
void cuda_host_allocated(Thread *t, void *address, size_t size, CudaPlace place);
void cuda_managed_global(Thread *t, void *address, size_t size);
void cuda_free(Thread *t, void *address, size_t size);
void cuda_free_in_stream(Thread *t, void *address, void *stream);
/* Any kernel may follow the pointers to pinned or managed memory that this upload holds. */
void cuda_pointers_escape(Thread *t, Region upload);
/* The pinned and managed memory that a kernel with these arguments can reach. Free `regions`. */
CudaRegions cuda_host_memory_reached(Thread *t, const uint8_t *arguments, size_t size);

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

typedef struct CudaModule {
    struct CudaModule *next;
    void *handle;
    bool is_library, owns_image;
    const uint8_t *image; /* NULL if it could not be had, or is unloaded */
    size_t size;
    int64_t stored_in;
} CudaModule;

void cuda_loaded(void *handle, const void *image, bool is_library);
void cuda_loaded_file(void *handle, const char *path, bool is_library);
void cuda_same_module(void *handle, void *library);
void cuda_unload(void *handle);
CudaModule *cuda_module(void *handle);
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
    int64_t described_in;
    uint32_t label;
} CudaKernel;

typedef struct {
    uint8_t *bytes; /* as `extra` would pass them; NULL if the call is invalid */
    size_t size;
} CudaArguments;

void cuda_found_kernel(void *handle, void *module, const char *name, bool is_kernel);
void cuda_same_kernel(void *function, void *kernel);
/* With its parameters, if the driver tells them. NULL if the handle is no kernel. */
CudaKernel *cuda_kernel(void *handle);
const char *cuda_kernel_name(void *handle);
/* Free `bytes`. */
CudaArguments cuda_pack_arguments(const CudaKernel *kernel, void **pointers, void **extra);

/* launches.c */

typedef struct {
    CudaCommand command;
    CudaKernel *kernel;
    uint32_t label;
    CudaRegions host_memory;
    uint64_t *outputs;
} CudaLaunch;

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
void cuda_expand_graph(Thread *t, void *executable, void *stream);
