/* Turns __omp_offloading_<disk>_<file>_<function>_l<line> into function:line. */
#include "rules.h"

#include <ctype.h>
#include <stdio.h>

/* "void ns::f<int>(int) const" gives "ns::f<int>", in place. */
static char *without_signature(char *name)
{
    char *end = strrchr(name, ')'), *start = name;
    for (int depth = 0; end && end > name && (depth += (*end == ')') - (*end == '(')); end--)
        continue;
    if (end)
        *end = '\0';
    int depth = 0;
    for (char *at = name; *at && (depth || strncmp(at, "operator", 8) != 0); at++) {
        depth += !!strchr("(<{", *at) - !!strchr(")>}", *at);
        if (*at == ' ' && !depth)
            start = at + 1;
    }
    return start;
}

/* Flang's names are lower case, with a capital before each scope: _QMgridPstep is grid::step. */
static char *from_fortran(const char *name)
{
    char *plain = allocate(2 * strlen(name)), *to = plain;
    for (name += strlen("_QP"); *name; name++)
        if (!isupper(*name))
            *to++ = *name;
        else if (to > plain)
            to = stpcpy(to, "::");
    return plain;
}

/* Intel mangles a C function too, as _Z4main or _ZL4step, and C programs have no demangler. */
static char *from_intel_c(const char *name)
{
    int length = 0, start = 0;
    if (sscanf(name, "_Z%9d%n", &length, &start) != 1)
        sscanf(name, "_ZL%9d%n", &length, &start);
    return start && strlen(name + start) == (size_t)length ? strdup(name + start) : NULL;
}

char *readable_kernel_name(const char *symbol)
{
    int prefix = 0;
    sscanf(symbol, "__omp_offloading_%*[0-9a-f]_%*[0-9a-f]_%n", &prefix);
    const char *line = NULL;
    for (const char *at = symbol + prefix; prefix && (at = strstr(at, "_l")); at++)
        if (isdigit(at[2]))
            line = at;
    if (!line)
        return strdup(symbol);
    char *function = strndup(symbol + prefix, line - symbol - prefix), *name;
    bool fortran = strncmp(function, "_Q", 2) == 0 && isupper(function[2]);
    char *plain = fortran ? from_fortran(function) : demangle(function) ?: from_intel_c(function);
    if (asprintf(&name, "%s:%s", plain ? without_signature(plain) : function, line + 2) < 0)
        abort();
    free(function);
    free(plain);
    return name;
}
