/* What a buffer holds, by the kernels' signatures, for `--stop-on nan`. */
#include "rules.h"

/* Bytes and structs may hold anything. */
static Elements elements_in(const char *type)
{
    static const struct {
        const char *name;
        Elements elements;
    } known[] = {{"float", FLOATS}, {"double", DOUBLES}, {"int", INTEGERS}, {"uint", INTEGERS},
                 {"long", INTEGERS}, {"ulong", INTEGERS}, {"short", INTEGERS}, {"ushort", INTEGERS}};
    size_t length = strcspn(type, "0123456789*");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strlen(known[i].name) == length && !strncmp(type, known[i].name, length))
            return known[i].elements;
    return UNTYPED;
}

void note_elements(Thread *t, void *kernel, unsigned index, size_t size, const void *value)
{
    Object *buffer = object_in(t, value, size);
    char type[32] = "";
    if (!buffer || kind_of(buffer) != KIND_BUFFER || buffer->is_mixed || !takes_handle(kernel, index, buffer))
        return;
    real_clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof type - 1, type, NULL);
    Elements elements = elements_in(type);
    buffer->is_mixed = !elements || (buffer->elements && buffer->elements != elements);
    buffer->elements = buffer->is_mixed ? UNTYPED : elements;
}

Elements elements_of(void *buffer)
{
    Object *object = find_object(buffer);
    return object ? object->elements : UNTYPED;
}
