/* The snapshot of objects that are older than the recording: see ../snapshot.h. */
#pragma once

static inline bool is_memory(unsigned kind)
{
    return kind == KIND_BUFFER || kind == KIND_IMAGE || kind == KIND_PIPE;
}

/* snapshot_objects.c */
void introduce(Thread *t, void *handle, unsigned kind);
/* The kind of object that a kernel's argument is, judged by the driver's answers, or -1. */
int kind_of_argument(void *kernel, unsigned index, void *value);
/* A synthetic release of the last reference that the trace has. */
void retire(Thread *t, void *handle);
void prepare_retain(void *handle);
void prepare_release(Thread *t, void *handle);

/* snapshot_programs.c */
void describe_older_program(Thread *t, void *program);

/* snapshot_contents.c. Contents are read where the program's command would read them. */
typedef struct {
    void *queue;
    unsigned wait_count;
    void **wait_list;
} Place;

typedef enum { SAVE, CHECK } Errand; /* as a synthetic write; as a synthetic read */

void save_contents(Thread *t, const Place *place, void *memory);
void save_all_contents(Thread *t, const Place *place, void **memories, unsigned count);
void check_contents(Thread *t, const Place *place, void *memory);
/* `buffer` is NULL for shared virtual memory, and `start` is then its address. */
bool fetch(Thread *t, const Place *place, Errand errand, void *buffer, size_t start, size_t size);
/* Gives the event's status, which is not complete if patience ran out. */
int32_t await(void *queue, void *event);
void free_copy(void *event, int32_t status, void *copy);
/* In a queue that is out of order, the command must be made to wait for reads that are still due. */
void wait_for_reads(uint32_t *wait_count, void ***wait_list);
void forget_reads(void);
bool drain_queue(Thread *t, void *queue);
void prepare_unmap(Thread *t, void *queue, void *memory, void *pointer);

/* arguments.c: the driver cannot be asked for them, so they are always remembered. */
void introduce_argument(Thread *t, void *kernel, unsigned index, size_t size, const void *value);
void *memory_in(void *kernel, unsigned index); /* or NULL */
bool may_write(void *kernel, unsigned index, void *memory); /* false for a repeat too */
void prepare_launch(Thread *t, const Place *place, void *kernel);
void conclude_launch(Thread *t, const Place *place, void *kernel, void **event);
