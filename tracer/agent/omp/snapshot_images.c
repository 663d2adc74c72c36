/* Which libraries of device images are registered. Those from before the hooks are searched for. */
#include "rules.h"

#include <link.h>

typedef struct Library {
    struct Library *next;
    const void *descriptor;
    uint64_t made_in;
} Library;

static Library *libraries; /* the oldest first */

static Library **link_to(const void *descriptor)
{
    Library **link = &libraries;
    while (*link && (*link)->descriptor != descriptor)
        link = &(*link)->next;
    return link;
}

void track_library(Thread *t, const void *descriptor)
{
    if (!t)
        learn_entries(&(Thread){0}, descriptor);
    lock_state();
    Library **link = link_to(descriptor);
    *link = *link ?: allocate(sizeof **link);
    (*link)->descriptor = descriptor;
    (*link)->made_in = t ? t->segment : (*link)->made_in;
    unlock_state();
}

void untrack_library(const void *descriptor)
{
    lock_state();
    Library **link = link_to(descriptor), *library = *link;
    if (library)
        *link = library->next;
    free(library);
    unlock_state();
}

static bool registers_images(const struct dl_phdr_info *module)
{
    static const char function[] = "__tgt_register_lib";
    uintptr_t strings = 0, size = 0;
    for (const ElfW(Phdr) *p = module->dlpi_phdr; p < module->dlpi_phdr + module->dlpi_phnum; p++) {
        const ElfW(Dyn) *entry = (void *)(module->dlpi_addr + p->p_vaddr);
        for (; p->p_type == PT_DYNAMIC && entry->d_tag; entry++) {
            strings = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : strings;
            size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
        }
    }
    strings += strings < module->dlpi_addr ? module->dlpi_addr : 0;
    return size && memmem((void *)strings, size, function, sizeof function);
}

static int search(struct dl_phdr_info *module, size_t size, void *probe)
{
    (void)size;
    enum { DESCRIPTOR_WORDS = 4 };
    if (!registers_images(module))
        return 0;
    for (const ElfW(Phdr) *p = module->dlpi_phdr; p < module->dlpi_phdr + module->dlpi_phnum; p++) {
        uintptr_t start = module->dlpi_addr + p->p_vaddr;
        const uint64_t *word = (void *)((start + 7) & -8), *end = (void *)(start + p->p_filesz);
        for (; p->p_type == PT_LOAD && p->p_flags & PF_R && word + DESCRIPTOR_WORDS <= end; word++)
            if (is_descriptor(probe, word))
                track_library(NULL, word);
    }
    return 0;
}

static void find_loaded_libraries(void)
{
    static bool searched;
    if (!hooked_late || LOAD(searched))
        return;
    begin_snapshot();
    if (!searched)
        dl_iterate_phdr(search, &(Thread){0});
    STORE(searched, true);
    end_snapshot();
}

static const void *next_unmade(void)
{
    lock_state();
    Library *library = libraries;
    while (library && library->made_in == this_segment)
        library = library->next;
    const void *descriptor = library ? library->descriptor : NULL;
    if (library)
        library->made_in = this_segment;
    unlock_state();
    return descriptor;
}

void describe_libraries(Thread *t)
{
    find_loaded_libraries();
    for (const void *descriptor; (descriptor = next_unmade());)
        synthetic___tgt_register_lib(t, NULL, (void *)descriptor);
}

const char *idle_kernel_name(const void *key)
{
    find_loaded_libraries();
    return kernel_name_at(key);
}
