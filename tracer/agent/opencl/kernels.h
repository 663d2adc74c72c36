/* What is remembered of a kernel. The driver cannot be asked for its arguments. */
#pragma once

typedef enum { UNSET, VALUE, NO_VALUE, POINTER } Form;

typedef struct {
    Form form;
    bool recorded; /* the call that set it is in the trace */
    size_t size;
    union {
        void *word;
        uint8_t small[16];
        uint8_t *large;
    };
} Argument;

/* What clSetKernelExecInfo sets: first the lists of pointers, and then USM's indirect access. */
enum { POINTER_LISTS = 3, SETTINGS = 6 };
extern const uint32_t setting_names[SETTINGS];

typedef struct {
    uint8_t padding[CACHE_LINE]; /* against false sharing with the heap's block before */
    uint64_t asked, takes_value; /* by argument index */
    char *name;                  /* once it has been asked for */
    bool lacks_program;          /* the driver no longer describes its program */
    void *context;               /* once it has been asked for */
    unsigned count, wanted;      /* arguments: those stored here; those that the driver reports */
    size_t room;                 /* for so many; the rest are zero */
    Argument *arguments;
    Argument settings[SETTINGS];
} KernelState;

/* kernels.c. `t` is NULL for a call that is not recorded. */
KernelState *new_kernel_state(void *kernel);
void store_argument(Thread *t, Argument *argument, Form form, const void *value, size_t size);
Argument *add_argument(KernelState *state, unsigned index);
bool ask_if_takes_handle(Object *kernel, unsigned index);
void bind_pointer(Thread *t, void *kernel, unsigned index, void *pointer);
void remember_setting(Thread *t, void *kernel, uint32_t name, const void *value, size_t size);
bool is_pointer_list(uint32_t name);
/* Whether it may follow pointers that it was not given. */
bool has_indirect_access(const KernelState *state);
void clone_kernel_state(void *clone, void *source);
const char *kernel_name(void *kernel);

static inline KernelState *state_if_kernel(const Object *object)
{
    return likely(object && kind_of(object) == KIND_KERNEL) ? object->state : NULL;
}

static inline KernelState *known_kernel(const void *kernel) { return state_if_kernel(find_object(kernel)); }

/* Of a kernel that the driver has accepted. */
static inline KernelState *kernel_state(void *kernel)
{
    return known_kernel(kernel) ?: new_kernel_state(kernel);
}

static inline void *bytes_of(Argument *argument)
{
    return argument->size > sizeof argument->small ? argument->large : argument->small;
}

static inline void remember_argument(Thread *t, KernelState *state, unsigned index, Form form,
                                     const void *value, size_t size)
{
    Argument *argument = likely(index < state->count) ? &state->arguments[index] : add_argument(state, index);
    if (unlikely(argument->form != form || argument->size != size || (size != 4 && size != 8))) {
        store_argument(t, argument, form, value, size);
        return;
    }
    argument->recorded = t;
    if (likely(form != NO_VALUE))
        argument->word = (void *)scalar_at(value, size);
}

static inline bool takes_handle(void *kernel, unsigned index, const Object *candidate)
{
    unsigned kind = kind_of(candidate);
    if (!is_memory(kind))
        return kind == KIND_SAMPLER || kind == KIND_QUEUE;
    KernelState *state = known_kernel(kernel);
    if (!state || index >= 64)
        return true;
    return state->asked >> index & 1 ? !(state->takes_value >> index & 1)
                                     : ask_if_takes_handle(find_object(kernel), index);
}
