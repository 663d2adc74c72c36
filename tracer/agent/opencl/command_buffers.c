/* Keeps the commands of each command buffer, and records them when it is enqueued.
 *
 * As a rule the driver runs the buffer, and the commands are only written down. Where the recording
 * has work to do between two commands, they are really enqueued one by one instead.
 */
#include "rules.h"

#include "ranges.h"

typedef struct {
    unsigned function, queue; /* the queue is an index */
    unsigned operand_count;
    Operand operands[MOST_OPERANDS]; /* their bytes are our copies; a kernel is our clone */
    uint32_t sync_point;
    bool has_sync_point;
    void *mutable_handle;
    size_t *earlier, earlier_count; /* the commands that it waits for */
    size_t barrier;                 /* the last one up to here, counted from 1 */
} Node;

typedef struct {
    void **queues;
    unsigned queue_count, references;
    Node *nodes;
    size_t count;
    Operand *held; /* our references */
    size_t held_count;
    uint64_t unknown_calls; /* when it was made */
    bool is_final, may_lack_commands;
    void *last_end; /* of a run that the driver's buffer knows nothing of */
} Buffer;

enum { KERNEL, WORK_DIM, OFFSET, GLOBAL_SIZE, LOCAL_SIZE }; /* the operands of a launch */

static Ranges buffers; /* one byte at each handle; the tags are buffers */

static Buffer *find_buffer(void *handle)
{
    return is_programs_call(NULL) ? (Buffer *)find_range(&buffers, range_of(handle, 1)).tag : NULL;
}

static void *copy_of(const void *bytes, size_t size) { return memcpy(allocate(size), bytes, size); }
static bool is_launch(const Node *node) { return node->function == FUNCTION_clEnqueueNDRangeKernel; }
static void *kernel_of(const Node *node) { return (void *)node->operands[KERNEL].word; }

/* As if the program called it: it is recorded if the program's calls are. */
#define CALL(name) ((__typeof__(real_##name))wrapper_of(FUNCTION_##name, false))
/* The same, but it does not reach the driver. */
#define PRETEND(name) ((__typeof__(real_##name))wrapper_of(FUNCTION_##name, true))

static int32_t succeed(void) { return CL_SUCCESS; }

static void *wrapper_of(unsigned function, bool pretends)
{
    for (int slot = 0; slot < SLOTS; slot++)
        if (slots[function][slot].real && (slots[function][slot].real == succeed) == pretends)
            return hookables[function].wrappers[slot];
    return pretends ? offtrace_reserve(function, succeed) : NULL;
}

/* The program may release an object that the buffer still uses, and a replay has no buffer. */
static void hold(Buffer *buffer, void *handle, int kind)
{
    if (!handle || (kind != KIND_QUEUE && kind != KIND_SAMPLER && !is_memory(kind)))
        return;
    (kind == KIND_QUEUE     ? CALL(clRetainCommandQueue)
     : kind == KIND_SAMPLER ? CALL(clRetainSampler)
                            : CALL(clRetainMemObject))(handle);
    buffer->held = with_room(buffer->held, buffer->held_count, sizeof(Operand));
    buffer->held[buffer->held_count++] = (Operand){handle, 0, kind};
}

static void let_go(Operand held)
{
    (held.kind == KIND_QUEUE     ? CALL(clReleaseCommandQueue)
     : held.kind == KIND_SAMPLER ? CALL(clReleaseSampler)
                                 : CALL(clReleaseMemObject))((void *)held.word);
}

static void hold_argument(Buffer *buffer, void *kernel, unsigned index)
{
    const Argument *argument = &kernel_state(kernel)->arguments[index];
    if (argument->form == VALUE && argument->size == sizeof(void *))
        hold(buffer, argument->word, IN_DRIVER(kind_of_argument(kernel, index, argument->word)));
}

void add_command_buffer(void *handle, unsigned queue_count, void **queues)
{
    if (!is_programs_call(NULL))
        return;
    Buffer *buffer = allocate(sizeof *buffer);
    *buffer = (Buffer){.queues = copy_of(queues, queue_count * sizeof *queues), .queue_count = queue_count,
                       .references = 1, .unknown_calls = LOAD(unknown_calls)};
    add_range(&buffers, (Range){(uintptr_t)handle, 1, (uintptr_t)buffer});
    for (unsigned i = 0; i < queue_count; i++)
        hold(buffer, queues[i], KIND_QUEUE);
}

static void set_operand(Operand *operand, const void *bytes, size_t size)
{
    if (operand->size)
        free((void *)operand->word);
    *operand = (Operand){bytes ? copy_of(bytes, size) : NULL, bytes ? size : 0, -1};
}

/* A command keeps the arguments that its kernel has now, so it gets a clone. */
static void take_operands(Buffer *buffer, Node *node, const Operand *given)
{
    for (unsigned i = 0; i < node->operand_count; i++) {
        node->operands[i] = (Operand){given[i].word, 0, given[i].kind};
        if (given[i].size)
            set_operand(&node->operands[i], given[i].word, given[i].size);
        else
            hold(buffer, (void *)given[i].word, given[i].kind);
    }
    if (!is_launch(node))
        return;
    void *clone = CALL(clCloneKernel) ? CALL(clCloneKernel)(kernel_of(node), NULL) : NULL;
    node->operands[KERNEL].word = clone;
    buffer->may_lack_commands |= !clone;
    for (unsigned index = 0; clone && index < kernel_state(clone)->count; index++)
        hold_argument(buffer, clone, index);
}

static void wait_for(Node *node, size_t earlier)
{
    node->earlier = with_room(node->earlier, node->earlier_count, sizeof earlier);
    node->earlier[node->earlier_count++] = earlier;
}

static void link_to_earlier(Buffer *buffer, Node *node, const NewCommand *command)
{
    size_t index = node - buffer->nodes, barrier = index ? node[-1].barrier : 0;
    bool is_barrier = node->function == FUNCTION_clEnqueueMarkerWithWaitList;
    node->barrier = is_barrier ? index + 1 : barrier;
    if (barrier)
        wait_for(node, barrier - 1);
    for (size_t i = barrier; is_barrier && !command->wait_count && i < index; i++)
        wait_for(node, i);
    for (unsigned wait = 0; wait < command->wait_count; wait++) {
        for (size_t i = index; i--;) {
            if (buffer->nodes[i].has_sync_point && buffer->nodes[i].sync_point == command->wait_list[wait]) {
                wait_for(node, i);
                break;
            }
        }
    }
}

static Node *add_node(Buffer *buffer)
{
    buffer->nodes = with_room(buffer->nodes, buffer->count, sizeof(Node));
    return &buffer->nodes[buffer->count++];
}

void add_command(const NewCommand *command)
{
    Buffer *buffer = find_buffer(command->buffer);
    if (!buffer)
        return;
    begin_snapshot(); /* threads may add to one buffer */
    Node *node = add_node(buffer);
    *node = (Node){
        .function = command->function, .operand_count = command->operand_count,
        .has_sync_point = command->sync_point, .sync_point = command->sync_point ? *command->sync_point : 0,
        .mutable_handle = command->mutable_handle ? *command->mutable_handle : NULL,
    };
    for (unsigned i = 0; i < buffer->queue_count; i++)
        node->queue = buffer->queues[i] == command->queue ? i : node->queue;
    take_operands(buffer, node, command->operands);
    link_to_earlier(buffer, node, command);
    end_snapshot();
}

void finalize_command_buffer(void *handle)
{
    Buffer *buffer = find_buffer(handle);
    if (!buffer)
        return;
    buffer->is_final = true;
    buffer->may_lack_commands |= buffer->unknown_calls != LOAD(unknown_calls);
}

void retain_command_buffer(void *handle)
{
    Buffer *buffer = find_buffer(handle);
    if (buffer)
        NEXT(buffer->references);
}

void release_command_buffer(void *handle)
{
    Buffer *buffer = find_buffer(handle);
    if (!buffer || __atomic_sub_fetch(&buffer->references, 1, __ATOMIC_ACQ_REL))
        return;
    remove_ranges(&buffers, range_of(handle, 1));
    for (Node *node = buffer->nodes; node < buffer->nodes + buffer->count; node++) {
        if (is_launch(node) && kernel_of(node))
            CALL(clReleaseKernel)(kernel_of(node));
        for (unsigned i = 0; i < node->operand_count; i++)
            set_operand(&node->operands[i], NULL, 0);
        free(node->earlier);
    }
    for (size_t i = buffer->held_count; i--;)
        let_go(buffer->held[i]);
    if (buffer->last_end)
        IN_DRIVER(real_clReleaseEvent(buffer->last_end));
    free(buffer->held);
    free(buffer->nodes);
    free(buffer->queues);
    free(buffer);
}

/* cl_khr_command_buffer_mutable_dispatch's structs. */
typedef struct {
    uint32_t index; /* of an argument; or the name of a setting */
    size_t size;
    void *value;
} Change;

typedef struct {
    void *command;
    uint32_t argument_count, pointer_count, setting_count, work_dim;
    const Change *arguments, *pointers, *settings;
    const size_t *sizes[3]; /* the offset, the global size and the local size */
} Update;

static Node *node_with(Buffer *buffer, void *mutable_handle)
{
    for (Node *node = buffer->nodes; node < buffer->nodes + buffer->count; node++)
        if (node->mutable_handle == mutable_handle)
            return node;
    return NULL;
}

static void update(Buffer *buffer, Node *node, const Update *u)
{
    void *kernel = kernel_of(node);
    for (const Change *c = u->arguments; c < u->arguments + u->argument_count; c++)
        if (CALL(clSetKernelArg)(kernel, c->index, c->size, c->value) == CL_SUCCESS)
            hold_argument(buffer, kernel, c->index);
    for (const Change *c = u->pointers; c < u->pointers + u->pointer_count; c++)
        CALL(clSetKernelArgSVMPointer)(kernel, c->index, c->value);
    for (const Change *c = u->settings; c < u->settings + u->setting_count; c++)
        CALL(clSetKernelExecInfo)(kernel, c->index, c->size, c->value);
    for (int i = 0; i < 3; i++)
        if (u->sizes[i])
            set_operand(&node->operands[OFFSET + i], u->sizes[i], (size_t)node->operands[WORK_DIM].word * sizeof(size_t));
}

void update_commands(void *handle, unsigned count, const uint32_t *types, void **configs)
{
    Buffer *buffer = find_buffer(handle);
    for (unsigned i = 0; buffer && i < count; i++) {
        const Update *config = configs[i];
        Node *node = types[i] == CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR ? node_with(buffer, config->command) : NULL;
        if (node && kernel_of(node))
            update(buffer, node, config);
        else
            buffer->may_lack_commands = true;
    }
}

void remap_command_buffer(void *handle, void *original, unsigned queue_count, void **queues,
                          unsigned handle_count, void **old_handles, void **new_handles)
{
    Buffer *old = find_buffer(original);
    if (!old)
        return;
    add_command_buffer(handle, queue_count, queues);
    Buffer *buffer = find_buffer(handle);
    buffer->is_final = old->is_final;
    buffer->may_lack_commands = old->may_lack_commands;
    for (const Node *from = old->nodes; !old->may_lack_commands && from < old->nodes + old->count; from++) {
        Node *node = add_node(buffer);
        *node = *from;
        node->queue %= queue_count;
        node->earlier = NULL;
        node->earlier_count = 0;
        for (size_t i = 0; i < from->earlier_count; i++)
            wait_for(node, from->earlier[i]);
        for (unsigned i = 0; i < handle_count; i++)
            node->mutable_handle = from->mutable_handle == old_handles[i] ? new_handles[i] : node->mutable_handle;
        take_operands(buffer, node, from->operands);
    }
}

void amend_buffer_state(void *handle, uint32_t *state)
{
    Buffer *buffer = find_buffer(handle);
    if (buffer && buffer->last_end
        && IN_DRIVER(ASK(int32_t, clGetEventInfo, buffer->last_end, CL_EVENT_COMMAND_EXECUTION_STATUS)) > CL_COMPLETE)
        *state = CL_COMMAND_BUFFER_STATE_PENDING_KHR;
}

/* One run of a buffer. Commands that do not reach the driver have the addresses of nodes as events. */
typedef struct {
    Buffer *buffer;
    void **queues;
    unsigned wait_count;
    void **wait_list, **event;
    bool pretends;
} Run;

static int32_t enqueue(const Run *run, const Node *node, unsigned wait_count, void **wait_list, void **event)
{
    /* Every argument is an integer or a pointer, so each is passed as a word, and the rest is ignored. */
    typedef int32_t Enqueue(const void *, ...);
    const void *w[MOST_OPERANDS + 3] = {0};
    unsigned count = 0;
    for (; count < node->operand_count; count++)
        w[count] = node->operands[count].word;
    w[count++] = (void *)(uintptr_t)wait_count;
    w[count++] = wait_count ? wait_list : NULL;
    w[count] = event;
    Enqueue *function = wrapper_of(node->function, run->pretends);
    return function(run->queues[node->queue], w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
}

static const Node end_marker = {.function = FUNCTION_clEnqueueMarkerWithWaitList};

static int32_t run_in_order(const Run *run)
{
    const Buffer *buffer = run->buffer;
    int32_t status = CL_SUCCESS;
    for (size_t i = 0; i < buffer->count && !status; i++)
        status = enqueue(run, &buffer->nodes[i], i ? 0 : run->wait_count, run->wait_list, NULL);
    return status ?: enqueue(run, &end_marker, buffer->count ? 0 : run->wait_count, run->wait_list, run->event);
}

static int32_t run_with_events(const Run *run)
{
    const Buffer *buffer = run->buffer;
    size_t done = 0, most = buffer->count;
    for (size_t i = 0; i < buffer->count; i++)
        most = buffer->nodes[i].earlier_count > most ? buffer->nodes[i].earlier_count : most;
    void **events = allocate((buffer->count + run->wait_count + most) * sizeof *events);
    void **waits = events + buffer->count;
    for (unsigned i = 0; i < run->wait_count; i++)
        waits[i] = run->wait_list[i];
    int32_t status = CL_SUCCESS;
    for (; done < buffer->count && !status; done += !status) {
        Node *node = &buffer->nodes[done];
        for (size_t i = 0; i < node->earlier_count; i++)
            waits[run->wait_count + i] = events[node->earlier[i]];
        events[done] = node;
        status = enqueue(run, node, run->wait_count + node->earlier_count, waits, &events[done]);
    }
    status = status ?: enqueue(run, &end_marker, done + run->wait_count, events, run->event);
    for (size_t i = 0; i < done; i++)
        (run->pretends ? PRETEND(clReleaseEvent) : CALL(clReleaseEvent))(events[i]);
    free(events);
    return status;
}

static int32_t run_commands(const Run *run)
{
    bool is_ordered = run->buffer->queue_count == 1 && IN_DRIVER(is_in_order(run->queues[0]));
    return is_ordered ? run_in_order(run) : run_with_events(run);
}

/* Whether the host's memory has to be captured around some command. */
static bool may_use_host_memory(const Buffer *buffer)
{
    for (const Node *node = buffer->nodes; node < buffer->nodes + buffer->count; node++)
        if (node->function == FUNCTION_clEnqueueSVMMemcpy || node->function == FUNCTION_clEnqueueSVMMemFill)
            return true;
    return LOAD(host_visible_count) || LOAD(has_cpu_usm);
}

static bool runs_one_by_one(const Thread *t, const Buffer *buffer)
{
    const Session *s = session;
    return s->armed || (t && (s->mid_run || s->timing || s->keep_outputs || may_use_host_memory(buffer)));
}

static void note_gap(const char *text)
{
    Thread *t = is_programs_call(NULL) && session->listening ? open_annotation() : NULL;
    if (t) {
        put_gap(t, "%s", text);
        end_annotation(t);
    }
}

int32_t enqueue_command_buffer(Thread *t, __typeof__(real_clEnqueueCommandBufferKHR) real, unsigned queue_count,
                               void **queues, void *handle, unsigned wait_count, void **wait_list, void **event)
{
    Buffer *buffer = find_buffer(handle);
    bool is_known = buffer && !buffer->may_lack_commands;
    bool is_valid = is_known && buffer->is_final && queue_count == (queues ? buffer->queue_count : 0)
                    && !wait_count == !wait_list;
    Run run = {buffer, is_valid ? queues ?: buffer->queues : NULL, wait_count, wait_list, event, false};
    if (is_valid && runs_one_by_one(t, buffer)) {
        void *end = NULL;
        run.event = &end;
        int32_t status = run_commands(&run);
        if (status)
            return status;
        IN_DRIVER(real_clRetainEvent(end));
        void *before = __atomic_exchange_n(&buffer->last_end, end, __ATOMIC_ACQ_REL);
        if (before)
            IN_DRIVER(real_clReleaseEvent(before));
        if (event)
            *event = end;
        return event ? CL_SUCCESS : CALL(clReleaseEvent)(end);
    }
    int32_t status = IN_DRIVER(real(queue_count, queues, handle, wait_count, wait_list, event));
    run.pretends = true;
    if (!status && is_valid && t)
        run_commands(&run);
    else if (!status && !is_valid && (t || session->armed))
        note_gap(buffer ? "a command buffer may hold commands that offtrace does not know"
                        : "the commands of a command buffer are unknown, since it is older than the attach");
    return status;
}
