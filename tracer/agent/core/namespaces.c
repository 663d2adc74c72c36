/* Reports a traced library that dlmopen has loaded into another namespace. It cannot be recorded:
 * it has a C library of its own, whose forks and threads the agent's would not know of. */
#include "agent.h"
#include "markers.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>

/* The dynamic linker's list for debuggers. It has `next` from version 2 on, which is glibc 2.35's. */
typedef struct Namespace {
    struct r_debug libraries;
    struct Namespace *next;
} Namespace;

extern Namespace first_namespace __asm__("_r_debug");

enum { NAME_BYTES = 256 };

/* Whether it defines a traced function, or links one. */
static bool names_traced_function(const struct link_map *library)
{
    static const char *const markers[] = {MARKERS};
    uintptr_t names = 0, size = 0;
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    if (names < library->l_addr) /* a read-only section is not relocated */
        names += library->l_addr;
    for (size_t i = 0; size && i < sizeof markers / sizeof *markers; i++)
        if (memmem((const void *)names, size, markers[i], strlen(markers[i]) + 1))
            return true;
    return false;
}

/* Called by dl_iterate_phdr, for the lock that keeps the lists as they are. */
static int find_library(struct dl_phdr_info *counts, size_t size, void *name)
{
    (void)size;
    if (first_namespace.libraries.r_version < 2) {
        unsigned long long elsewhere = counts->dlpi_adds - counts->dlpi_subs;
        for (const struct link_map *own = first_namespace.libraries.r_map; own; own = own->l_next)
            elsewhere--;
        if (elsewhere)
            strcpy(name, "a library");
        return 1;
    }
    for (const Namespace *space = first_namespace.next; space; space = space->next)
        for (const struct link_map *library = space->libraries.r_map; library; library = library->l_next)
            if (names_traced_function(library))
                return snprintf(name, NAME_BYTES, "%s", library->l_name);
    return 1;
}

EXPORTED void offtrace_check_namespaces(void)
{
    static bool has_reported;
    char name[NAME_BYTES] = "", gap[2 * NAME_BYTES];
    int error = errno;
    if (!LOAD(has_reported))
        dl_iterate_phdr(find_library, name);
    if (*name) {
        STORE(has_reported, true);
        snprintf(gap, sizeof gap, "calls may be missing: %s was loaded by dlmopen, into a namespace "
                                  "that is not recorded; have the program load it with dlopen", name);
        check_for_invitation();
        offtrace_announce(name, "", gap);
    }
    errno = error;
}

/* The function that the dynamic linker calls when any namespace changes. */
EXPORTED uintptr_t offtrace_linker_notifier(void) { return first_namespace.libraries.r_brk; }
