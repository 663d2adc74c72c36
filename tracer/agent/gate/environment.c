/* Passes the gate on to children whose environment was cleared or replaced.
 *
 * The parent adds entries around the child's own, and the child's gate takes them out again, so the
 * program sees the environment that it was given. Of two entries with one name, AddressSanitizer
 * uses the first and the dynamic linker the last.
 */
#include "gate.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ADDED_VARIABLE "OFFTRACE_ADDED" /* the last entry: how many were added */

static char gate_value[200], path[PATH_MAX], folder[PATH_MAX];
static const char *preload_name = path;

const char *gate_path(void) { return path; }

static bool has_name(const char *entry, const char *name)
{
    return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

static const char *value_of(char *const *environment, const char *name)
{
    const char *value = "";
    for (; environment && *environment; environment++)
        if (has_name(*environment, name))
            value = *environment + strlen(name) + 1;
    return value;
}

static void remove_additions(char **environment)
{
    int count = 0;
    while (environment[count])
        count++;
    if (count < 2 || !has_name(environment[0], "ASAN_OPTIONS") || !has_name(environment[count - 1], ADDED_VARIABLE))
        return;
    int own = count - (environment[count - 1][sizeof ADDED_VARIABLE] - '0');
    if (own < 0 || own >= count)
        return;
    memmove(environment, environment + 1, own * sizeof *environment);
    memset(environment + own, 0, (count - own) * sizeof *environment);
}

const char *read_environment(char **environment)
{
    Dl_info gate;
    if (dladdr(read_environment, &gate))
        snprintf(path, sizeof path, "%s", gate.dli_fname);
    if (strchr(path, ' ') && strchr(path, '/')) { /* LD_PRELOAD cannot quote a space */
        preload_name = strrchr(path, '/') + 1;
        memcpy(folder, path, preload_name - 1 - path);
    }
    snprintf(gate_value, sizeof gate_value, "%s", value_of(environment, GATE_VARIABLE));
    remove_additions(environment);
    return gate_value;
}

unsigned long addition_bytes(char *const *environment)
{
    static const char *const names[] = {"ASAN_OPTIONS", "LD_PRELOAD", "LD_LIBRARY_PATH", GATE_VARIABLE};
    size_t size = 200 + strlen(path) + strlen(gate_value);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        size += strlen(value_of(environment, names[i]));
    return size;
}

/* Adds NAME=first:rest. */
static void add(Additions *additions, char **text, const char *name, const char *first, const char *rest)
{
    additions->entries[additions->count++] = *text;
    *text += sprintf(*text, "%s=%s%s%s", name, first, *rest ? ":" : "", rest) + 1;
}

Additions additions_to(char *const *environment, char *text)
{
    Additions additions = {.count = 0};
    const char *preload = value_of(environment, "LD_PRELOAD"), *gate = value_of(environment, GATE_VARIABLE),
               *folders = value_of(environment, "LD_LIBRARY_PATH");
    bool has_gate = *gate && strstr(preload, basename(path)) && strstr(folders, folder);
    if (has_gate || !*gate_value || access(path, R_OK) != 0)
        return additions;
    add(&additions, &text, "ASAN_OPTIONS", "verify_asan_link_order=0", value_of(environment, "ASAN_OPTIONS"));
    add(&additions, &text, "LD_PRELOAD", preload_name, preload);
    if (*folder)
        add(&additions, &text, "LD_LIBRARY_PATH", folder, folders);
    add(&additions, &text, GATE_VARIABLE, *gate ? gate : gate_value, "");
    add(&additions, &text, ADDED_VARIABLE, (char[]){'1' + additions.count, 0}, "");
    return additions;
}

void extend_environment(char *const *environment, Additions additions, char **result)
{
    *result++ = additions.entries[0];
    while (environment && *environment)
        *result++ = *environment++;
    for (int i = 1; i < additions.count; i++)
        *result++ = additions.entries[i];
    *result = NULL;
}
