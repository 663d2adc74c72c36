/* Has the recorder look up a kernel's variables in the host's debug information, once. */
#include "rules.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>

static bool is_fortran(const char *map_name)
{
    const char *end = strchr(map_name + 1, ';'), *dot = end ? memrchr(map_name, '.', end - map_name) : NULL;
    return dot && end - dot <= 4 && (dot[1] == 'f' || dot[1] == 'F') && !memchr(map_name, '[', end - map_name)
           && strspn(dot + 2, "0123456789ortnpORTNP") == (size_t)(end - dot - 2);
}

static const char *name_at(Thread *t, const struct kernel_args *args, unsigned item)
{
    const char *name = args->ArgNames[item];
    return name && readable_length(t, name, 0) > 0 && !strchr(name, '\n') ? name : ";";
}

static Answer ask(Thread *t, const void *key, const char *symbol, const struct kernel_args *args)
{
    struct link_map *module;
    bool fortran = is_fortran(name_at(t, args, 0));
    /* An image for the host plugin has its own debug information. */
    if ((!has_other_image() && !fortran) || !dladdr1(key, &(Dl_info){0}, (void **)&module, RTLD_DL_LINKMAP))
        return (Answer){0};
    char *items = NULL, bias[24], *path = realpath(*module->l_name ? module->l_name : "/proc/self/exe", NULL);
    size_t size;
    FILE *stream = open_memstream(&items, &size);
    for (unsigned i = 0; i < args->NumArgs; i++)
        fprintf(stream, "%" PRIuPTR " %" PRId64 " %" PRIu64 " %s\n", (uintptr_t)args->ArgBasePtrs[i],
                args->ArgSizes[i], args->ArgTypes[i], name_at(t, args, i));
    fclose(stream);
    snprintf(bias, sizeof bias, "%" PRIuPTR, (uintptr_t)module->l_addr);
    const char *question[] = {"path", path ?: "", "bias", bias, "symbol", symbol, "items", items,
                              "language", fortran ? "fortran" : "c", NULL};
    Answer answer = ask_recorder(t->session, "omp variables", question, NULL, 0);
    free(items);
    free(path);
    return answer;
}

void note_variables(Thread *t, const Construct *c, const void *key, const struct kernel_args *args)
{
    const char *symbol;
    Answer **kept = c->followed && args->NumArgs ? variables_of_kernel(key, &symbol) : NULL;
    if (!kept)
        return;
    if (!LOAD(*kept)) {
        Answer *answer = allocate(sizeof *answer);
        if (args->ArgNames && readable(t, args->ArgNames, args->NumArgs * sizeof *args->ArgNames))
            *answer = ask(t, key, symbol, args);
        STORE(*kept, answer);
    }
    const Answer *answer = LOAD(*kept);
    if (answer->size) {
        t->flags |= HAS_NOTES;
        put_raw(t, answer->bytes, answer->size);
    }
}
