/* `--sanitize`: the tasks that order `nowait` directives, as libomp tells them to an OMPT tool.
 *
 * libomptarget never sees a `depend` clause or a `taskwait`. The recorder names the agent in
 * OMP_TOOL_LIBRARIES. The numbers and layouts here are those of the OpenMP specification.
 */
#include "rules.h"

enum { PARALLEL_END = 4, TASK_CREATE = 5, TASK_SCHEDULE = 6, DEPENDENCES = 18, SYNC_REGION = 23 };
enum { SYNC_TASKWAIT = 5, SYNC_REDUCTION = 7, SCOPE_END = 2 };
enum { TASK_TARGET = 0x8, TASK_TASKWAIT = 0x10, TASK_UNDEFERRED = 0x08000000 };
enum { TASK_COMPLETE = 1, TASK_CANCEL = 3, TASK_LATE_FULFILL = 6, TASK_SWITCH = 7 };
enum { DEPEND_IN = 1, DEPEND_OUT_ALL_MEMORY = 34, DEPEND_INOUT_ALL_MEMORY = 35 };

/* The tool's word in a task or a parallel region: its number times NUMBER, and these bits. */
typedef uint64_t ToolData;
enum { HAS_CHILDREN = 1, IS_HOST_TASK = 2, NUMBER = 4 };

typedef struct {
    uintptr_t address;
    int type;
} Dependence;

typedef struct {
    ToolData *task, *parent;
    int flags;
} NewTask;

static int (*get_task_info)(int level, int *flags, ToolData **task, void *frame, ToolData **region, int *thread);
static int (*get_parallel_info)(int level, ToolData **region, int *size);
static __thread NewTask awaiting_dependences __attribute__((tls_model("initial-exec")));

/* Numbers it if need be. A region's word is shared by its threads. */
static uint64_t marked(ToolData *data, unsigned bits)
{
    static uint64_t last;
    if (!LOAD(*data))
        __sync_bool_compare_and_swap(data, 0, NEXT(last) * NUMBER);
    return __atomic_or_fetch(data, bits, __ATOMIC_RELAXED) / NUMBER;
}

/* A kernel on the host plugin uses libomp too. In a window, waits could go unrecorded. */
static Thread *begin_event(void)
{
    return session->sanitize && !session->mid_run && is_programs_call(NULL) ? begin_annotation() : NULL;
}

static void put_addresses(Thread *t, const Dependence *all, int count, bool are_read)
{
    int listed = 0;
    for (const Dependence *d = all; d < all + count; d++)
        listed += (d->type == DEPEND_IN) == are_read;
    put_array(t, listed);
    for (const Dependence *d = all; d < all + count; d++) {
        bool is_all = d->type == DEPEND_OUT_ALL_MEMORY || d->type == DEPEND_INOUT_ALL_MEMORY;
        if ((d->type == DEPEND_IN) == are_read)
            put_uint(t, is_all || d->address == UINTPTR_MAX ? 0 : d->address);
        make_room(t);
    }
}

static void note_task(NewTask made, const Dependence *dependences, int count)
{
    ToolData *region = NULL;
    get_parallel_info(0, &region, &(int){0});
    Thread *t = region && made.parent ? begin_event() : NULL;
    if (!t)
        return;
    /* libomp aborts if a tool marks the task that stands for `taskwait depend`, and such waits nest. */
    bool is_wait = made.flags & TASK_TASKWAIT, is_target = made.flags & TASK_TARGET;
    if (is_wait)
        check_watched_ranges(t);
    begin_note(t, "task", 7);
    key_uint(t, "number", is_wait ? 0 : marked(made.task, is_target ? 0 : IS_HOST_TASK));
    key_uint(t, "parent", marked(made.parent, HAS_CHILDREN));
    key_uint(t, "team", marked(region, HAS_CHILDREN));
    put_text(t, "target");
    put_bool(t, is_target);
    put_text(t, "undeferred");
    put_bool(t, made.flags & TASK_UNDEFERRED);
    put_text(t, "reads");
    put_addresses(t, dependences, count, true);
    put_text(t, "writes");
    put_addresses(t, dependences, count, false);
    end_annotation(t);
}

/* A host task without dependences orders nothing, so it is left out. */
static void on_task_create(ToolData *parent, const void *frame, ToolData *task, int flags, int has_dependences,
                           const void *caller)
{
    (void)frame, (void)caller;
    NewTask made = {task, parent, flags};
    awaiting_dependences = has_dependences ? made : (NewTask){0};
    if (!has_dependences && flags & TASK_TARGET)
        note_task(made, NULL, 0);
}

static void on_dependences(ToolData *task, const Dependence *dependences, int count)
{
    if (task && task == awaiting_dependences.task)
        note_task(awaiting_dependences, dependences, count);
    awaiting_dependences.task = NULL;
}

static void note_host_task(const ToolData *task, bool has_ended)
{
    Thread *t = task && *task & IS_HOST_TASK ? begin_event() : NULL;
    if (!t)
        return;
    if (!has_ended)
        check_watched_ranges(t);
    begin_note(t, "host task", 2);
    key_uint(t, "number", *task / NUMBER);
    put_text(t, "ended");
    put_bool(t, has_ended);
    end_annotation(t);
}

static void on_task_schedule(ToolData *prior, int status, ToolData *next)
{
    if (status == TASK_COMPLETE || status == TASK_CANCEL || status == TASK_LATE_FULFILL)
        note_host_task(prior, true);
    else if (status <= TASK_SWITCH)
        note_host_task(next, false);
}

/* With no `parent`, all the tasks of the team are complete. */
static void note_wait(const ToolData *region, const ToolData *parent)
{
    Thread *t = region && LOAD(*region) && (!parent || *parent & HAS_CHILDREN) ? begin_event() : NULL;
    if (!t)
        return;
    check_watched_ranges(t);
    forget_watched_ranges(*region / NUMBER, parent ? *parent / NUMBER : 0);
    begin_note(t, "task wait", 2);
    key_uint(t, "team", *region / NUMBER);
    key_uint(t, "parent", parent ? *parent / NUMBER : 0);
    end_annotation(t);
}

/* The end of a taskgroup is taken for a barrier: that can hide a race, but not invent one. */
static void on_sync_region(int kind, int endpoint, ToolData *region, ToolData *task, const void *caller)
{
    (void)caller;
    if (endpoint == SCOPE_END && kind != SYNC_REDUCTION)
        note_wait(region, kind == SYNC_TASKWAIT ? task : NULL);
}

static void on_parallel_end(ToolData *region, ToolData *task, int flags, const void *caller)
{
    (void)task, (void)flags, (void)caller;
    note_wait(region, NULL);
}

TargetTask current_target_task(void)
{
    int flags = 0;
    ToolData *task = NULL, *parent = NULL, *region = NULL;
    if (!get_task_info || !get_task_info(0, &flags, &task, NULL, &region, NULL) || !(flags & TASK_TARGET) || !task)
        return (TargetTask){0};
    get_task_info(1, NULL, &parent, NULL, NULL, NULL);
    return (TargetTask){*task / NUMBER, parent ? *parent / NUMBER : 0, region ? *region / NUMBER : 0};
}

void note_target_task(Thread *t)
{
    uint64_t number = current_target_task().number;
    if (!number)
        return;
    begin_note(t, "in task", 1);
    key_uint(t, "number", number);
}

static int initialize(void *(*look_up)(const char *name), int device, ToolData *tool)
{
    (void)device, (void)tool;
    int (*set_callback)(int event, void *callback) = look_up("ompt_set_callback");
    get_parallel_info = look_up("ompt_get_parallel_info");
    get_task_info = look_up("ompt_get_task_info");
    set_callback(TASK_CREATE, on_task_create);
    set_callback(DEPENDENCES, on_dependences);
    set_callback(TASK_SCHEDULE, on_task_schedule);
    set_callback(SYNC_REGION, on_sync_region);
    set_callback(PARALLEL_END, on_parallel_end);
    return true;
}

static void finalize(ToolData *tool)
{
    (void)tool;
    get_task_info = NULL;
}

EXPORTED void *ompt_start_tool(unsigned version, const char *runtime)
{
    (void)version, (void)runtime;
    static struct {
        void *initialize, *finalize;
        ToolData data;
    } tool = {initialize, finalize, 0};
    return session && session->sanitize ? &tool : NULL;
}
