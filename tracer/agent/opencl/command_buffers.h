/* cl_khr_command_buffer. Each run of a command buffer is recorded as the core calls that its commands
 * stand for, inside clEnqueueCommandBufferKHR. So a replay needs no such extension. */
#pragma once

enum { MOST_OPERANDS = 9 };

/* An argument of a command: a word, or `size` bytes that the word points to. */
typedef struct {
    const void *word;
    size_t size;
    int kind; /* of the object that it is, or -1 */
} Operand;

/* What a clCommand function was given. */
typedef struct {
    void *buffer, *queue;
    unsigned function; /* the core one */
    unsigned wait_count;
    const uint32_t *wait_list, *sync_point;
    void **mutable_handle;
    unsigned operand_count;
    Operand operands[MOST_OPERANDS];
} NewCommand;

/* These functions are layers, so the driver's own calls inside them must be marked as such. */
#define IN_DRIVER(call)                                              \
    ({                                                               \
        Thread *thread_ = this_thread;                               \
        bool was_ = thread_ && thread_->nesting.in_runtime;          \
        if (thread_)                                                 \
            thread_->nesting.in_runtime = true;                      \
        __auto_type result_ = call;                                  \
        if (thread_)                                                 \
            thread_->nesting.in_runtime = was_;                      \
        result_;                                                     \
    })

/* command_buffers.c. All but the last two follow a call that the driver has accepted. */
void add_command_buffer(void *buffer, unsigned queue_count, void **queues);
void add_command(const NewCommand *command);
void finalize_command_buffer(void *buffer);
void retain_command_buffer(void *buffer);
void update_commands(void *buffer, unsigned count, const uint32_t *types, void **configs);
void remap_command_buffer(void *new, void *old, unsigned queue_count, void **queues, unsigned handle_count,
                          void **old_handles, void **new_handles);
void amend_buffer_state(void *buffer, uint32_t *state);
void release_command_buffer(void *buffer);
int32_t enqueue_command_buffer(Thread *t, __typeof__(real_clEnqueueCommandBufferKHR) real, unsigned queue_count,
                               void **queues, void *buffer, unsigned wait_count, void **wait_list, void **event);
