/* What a buffer holds, by the kernels' signatures, for `--stop-on nan`. Drivers tell an argument's
 * type only after a build option that few programs give, so it is read from the source. */
#include "rules.h"

#include <ctype.h>

static bool is_in_word(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

/* What follows the bracket after this name. NULL unless the source has exactly one such place. */
static const char *parameters_of(const char *source, const char *name)
{
    const char *found = NULL;
    for (const char *at = source; *name && (at = strstr(at, name)); at++) {
        const char *next = at + strlen(name) + strspn(at + strlen(name), " \t\r\n");
        if (*next != '(' || (at > source && is_in_word(at[-1])))
            continue;
        if (found)
            return NULL;
        found = next + 1;
    }
    return found;
}

/* A typedef, a macro, bytes or a struct may stand for anything. */
static Elements type_named(const char *word, size_t length)
{
    static const struct {
        const char *name;
        Elements elements;
    } known[] = {{"float", FLOATS}, {"double", DOUBLES}, {"int", INTEGERS}, {"uint", INTEGERS},
                 {"long", INTEGERS}, {"ulong", INTEGERS}, {"short", INTEGERS}, {"ushort", INTEGERS}};
    while (length && isdigit((unsigned char)word[length - 1]))
        length--;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strlen(known[i].name) == length && !strncmp(word, known[i].name, length))
            return known[i].elements;
    return UNTYPED;
}

/* It gives up at a directive, a comment or a bracket, any of which may hide a comma. */
static Elements type_of_parameter(const char *at, unsigned index)
{
    for (; at && index; index--) {
        at += strcspn(at, ",#/()");
        at = *at == ',' ? at + 1 : NULL;
    }
    Elements type = UNTYPED;
    while (at && *at && !strchr(",#/()*", *at)) {
        size_t length = 0;
        while (is_in_word(at[length]))
            length++;
        type = type_named(at, length) ?: type;
        at += length ?: 1;
    }
    return at && *at == '*' ? type : UNTYPED;
}

static Elements declared_type(void *kernel, unsigned index)
{
    static uint64_t cache[256]; /* a key, with the answer in its two lowest bits */
    Object *program = find_object(ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM));
    if (!program || kind_of(program) != KIND_PROGRAM || !program->state)
        return UNTYPED;
    uint64_t key = hash_bytes((uint64_t[]){program->id, label_of(find_object(kernel)), index}, 3 * sizeof key) << 2;
    uint64_t *slot = &cache[(key >> 24) % 256], cached = LOAD(*slot);
    if (cached >> 2 != key >> 2)
        STORE(*slot, cached = key | type_of_parameter(parameters_of(program->state, kernel_name(kernel)), index));
    return cached & 3;
}

void note_elements(Thread *t, void *kernel, unsigned index, size_t size, const void *value)
{
    Object *buffer = object_in(t, value, size);
    if (!buffer || kind_of(buffer) != KIND_BUFFER || buffer->is_mixed || !takes_handle(kernel, index, buffer))
        return;
    Elements elements = declared_type(kernel, index);
    buffer->is_mixed = !elements || (buffer->elements && buffer->elements != elements);
    buffer->elements = buffer->is_mixed ? UNTYPED : elements;
}

Elements elements_of(void *buffer)
{
    Object *object = find_object(buffer);
    return object ? object->elements : UNTYPED;
}
