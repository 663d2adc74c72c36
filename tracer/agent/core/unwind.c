#include "agent.h"
#include "python.h"
#include "unwind.h"
#include "word_map.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>

uint64_t code_generation;

static Module *modules;
static WordMap return_sites;

static void read_build_id(Module *module, const uint8_t *notes, size_t size)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t contents = at + sizeof *note + (note->n_namesz + 3) / 4 * 4;
        at = contents + ((size_t)note->n_descsz + 3) / 4 * 4;
        if (at <= size && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4
            && memcmp(note + 1, "GNU", 4) == 0 && 2 * (size_t)note->n_descsz < sizeof module->build_id)
            for (size_t i = 0; i < note->n_descsz; i++)
                sprintf(module->build_id + 2 * i, "%02x", notes[contents + i]);
    }
}

static int add_module_holding(struct dl_phdr_info *info, size_t size, void *address)
{
    (void)size;
    Module module = {.next = modules, .bias = info->dlpi_addr, .start = UINTPTR_MAX};
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum;
    for (const ElfW(Phdr) *header = first; header < end; header++) {
        if (header->p_type == PT_LOAD) {
            module.start = LESSER(module.start, module.bias + header->p_vaddr);
            module.end = module.bias + header->p_vaddr + header->p_memsz;
        }
    }
    if ((uintptr_t)address < module.start || (uintptr_t)address >= module.end)
        return 0;
    for (const ElfW(Phdr) *header = first; header < end; header++) {
        const uint8_t *start = (const uint8_t *)(module.bias + header->p_vaddr);
        if (header->p_type == PT_GNU_EH_FRAME)
            module.frame_index = start;
        if (header->p_type == PT_NOTE && header->p_align <= 4 && is_mapped(start))
            read_build_id(&module, start, header->p_memsz);
    }
    const char *name = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
    module.path = realpath(name, NULL) ?: strdup(name);
    module.is_agent = (uintptr_t)&modules - module.start < module.end - module.start;
    STORE(modules, (Module *)memcpy(allocate(sizeof module), &module, sizeof module));
    return 1;
}

static const Module *known_module(uintptr_t address)
{
    Module *module = LOAD(modules);
    while (module && (module->is_unloaded || address < module->start || address >= module->end))
        module = module->next;
    return module;
}

/* Looks an address up in the sorted table that linkers write. Gives its FDE, or NULL. */
static const int32_t *find_entry(uintptr_t address, uintptr_t *function)
{
    static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};
    const Module *module = known_module(address);
    const uint8_t *index = module ? module->frame_index : NULL;
    if (!index || memcmp(index, usual_encodings, sizeof usual_encodings) != 0)
        return NULL;
    const struct { int32_t function, entry; } *rows = (const void *)(index + 12);
    size_t low = 0, high = *(const uint32_t *)(index + 8);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)(index + rows[middle].function) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    /* An FDE has its size, its CIE, and the start and the size of its function. */
    const int32_t *entry = (const void *)(index + rows[low - 1].entry);
    *function = (uintptr_t)(index + rows[low - 1].function);
    bool covers = (uintptr_t)&entry[2] + entry[2] == *function && address - *function < (uint32_t)entry[3];
    return covers ? entry : NULL;
}

/* libgcc calls this. Its own version would tie the agent to the glibc that libgcc was built for. */
const void *_Unwind_Find_FDE(void *address, uintptr_t bases[3])
{
    bases[0] = bases[1] = 0;
    return find_entry((uintptr_t)address, &bases[2]);
}

static ReturnSite examine(uintptr_t call)
{
    if (!known_module(call))
        dl_iterate_phdr(add_module_holding, (void *)call);
    uintptr_t function;
    FrameRule rule = find_entry(call, &function) ? frame_rule_at(call) : (FrameRule){.base = NO_CALLER};
    return (ReturnSite){rule, known_module(call)};
}

const ReturnSite *find_return_site(uintptr_t pc)
{
    static const ReturnSite nowhere;
    uint64_t key = pc ^ LOAD(code_generation) << 48;
    ReturnSite *site = key ? (ReturnSite *)find_word(&return_sites, key) : NULL;
    if (site)
        return site;
    int error = errno;
    lock_state(); /* it also keeps a fork out of dl_iterate_phdr */
    ReturnSite found = examine(pc - 1);
    /* A library may be loaded later where there is none now, so that answer is not kept. */
    if (found.module && key) {
        site = memcpy(allocate(sizeof found), &found, sizeof found);
        put_word(&return_sites, key, (uintptr_t)site);
    }
    unlock_state();
    errno = error;
    return site ?: &nowhere;
}

/* It takes no lock: the dynamic linker calls it while holding its own. */
EXPORTED void offtrace_unloaded(uintptr_t start, size_t size)
{
    forget_python_in(start, size);
    for (Module *module = LOAD(modules); module; module = module->next) {
        if (!module->is_unloaded && module->start - start < size) {
            module->is_unloaded = true;
            NEXT(code_generation);
        }
    }
}
