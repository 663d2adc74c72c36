/* The snapshot of objects that are older than the recording: see core/snapshot.h. */
#pragma once

enum { KERNEL_ACCESS = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY };
enum { HOST_ACCESS = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS };

static inline bool is_memory(unsigned kind)
{
    return kind == KIND_BUFFER || kind == KIND_IMAGE || kind == KIND_PIPE;
}

/* snapshot_objects.c */
/* Writes the calls that would make this object, unless the trace has them. */
void snapshot_handle(Thread *t, void *handle, unsigned kind);
/* The kind of object that a kernel's argument is, judged by the driver's answers, or -1. */
int kind_of_argument(void *kernel, unsigned index, void *value);
/* A synthetic release of the last reference that the trace has. */
void release_in_trace(Thread *t, void *handle);
void prepare_retain(void *handle);
void prepare_release(Thread *t, void *handle);

/* snapshot_programs.c */
extern bool any_specialized; /* whether any program has been given a specialization constant */
void snapshot_program(Thread *t, void *program);

/* Where a command runs: its queue, and the events that it waits for. */
typedef struct {
    void *queue;
    unsigned wait_count;
    void **wait_list;
} Place;

/* Bytes of a buffer, or a whole image. For SVM, `memory` is NULL and `start` is an address. */
typedef struct {
    void *memory;
    size_t start, size;
} Extent;

/* reads.c */
void *parent_of(void *memory); /* or NULL */
void *root_of(void *memory);
/* What to read to get all the bytes of a buffer or an image. */
Extent extent_of(void *memory);
/* Images, and buffers with limits on host access, are read through a buffer of our own. */
bool needs_staging(void *memory);
/* Gives that buffer, or NULL. The caller releases it, and `copied`. */
void *copy_to_staging(Thread *t, const Place *place, Extent extent, void **copied);
/* Enqueues a read into new host memory, and gives that memory, or NULL. */
void *begin_read(Thread *t, const Place *place, Extent extent, void **event);
/* Releases the event, and frees the memory once the read has ended. */
void discard_read(void *event, int32_t status, void *copy);
/* On an out-of-order queue, the program's command must wait for reads that have not ended. */
void add_unfinished_read(void *event);
Place after_unfinished_reads(void *queue);
void wait_for_reads(uint32_t *wait_count, void ***wait_list);
void forget_reads(void);

/* snapshot_contents.c. Contents become a synthetic write (SAVE) or a synthetic read (CHECK). */
typedef enum { SAVE, CHECK } Reason;

void save_contents(Thread *t, const Place *place, void *memory);
void save_all_contents(Thread *t, const Place *place, void **memories, unsigned count);
void check_contents(Thread *t, const Place *place, void *memory);
bool snapshot_extent(Thread *t, const Place *place, Reason reason, Extent extent);
void prepare_unmap(Thread *t, void *queue, void *memory, void *pointer);

/* segment_end.c */
void check_other_memory(Thread *t, void *queue, void *kernel);

/* snapshot_launches.c */
void snapshot_argument(Thread *t, void *kernel, unsigned index, size_t size, const void *value);
/* The buffer or image that this argument is. NULL if it is none, or repeats an earlier argument. */
void *operand_at(void *kernel, unsigned index);
void prepare_launch(Thread *t, const Place *place, void *kernel);
void conclude_launch(Thread *t, const Place *place, void *kernel, void **event);
