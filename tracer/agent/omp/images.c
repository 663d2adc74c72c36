/* Device images, and the entries that tie their kernels and globals to host addresses. */
#include "rules.h"
#include "word_map.h"

#include <elf.h>
#include <stdio.h>

typedef struct {
    const uint8_t *start, *end, *entries, *entries_end;
} Image;

typedef struct {
    int32_t image_count;
    const Image *images;
    const uint8_t *entries, *entries_end;
} Descriptor;

/* From LLVM 20 on. */
typedef struct {
    uint64_t zero;
    uint16_t version, kind;
    uint32_t flags;
    const void *address;
    const char *name;
    uint64_t size, data;
    const void *auxiliary;
} Entry;

typedef struct {
    const void *address;
    const char *name;
    uint64_t size;
    uint32_t flags, data;
} OldEntry;

typedef struct {
    const char *symbol;
    char *name; /* made at its first launch */
    Answer *variables; /* asked for at its first launch */
    uint32_t label;
    uint64_t labelled_in;
    bool is_registered;
} Kernel;

bool unified_memory;
static const char *host_target, *other_target;
static WordMap kernels; /* by their keys */
Ranges omp_globals;
static char targets[128];

static Entry entry_at(const uint8_t *at, size_t layout)
{
    if (layout == sizeof(Entry))
        return *(const Entry *)at;
    const OldEntry *old = (const OldEntry *)at;
    return (Entry){0, 1, 1, old->flags, old->address, old->name, old->size, old->data, NULL};
}

static bool fits(Thread *t, const Descriptor *d, size_t layout)
{
    if ((d->entries_end - d->entries) % layout)
        return false;
    for (const uint8_t *at = d->entries; at < d->entries_end; at += layout) {
        Entry entry = entry_at(at, layout);
        if (entry.zero || entry.version != 1 || readable_length(t, entry.name, 0) < 0)
            return false;
    }
    return true;
}

/* The size of an entry, or 0 if the descriptor is not one that we know. */
static size_t layout_of(Thread *t, const Descriptor *d)
{
    if (!readable(t, d, sizeof *d) || d->image_count < 0
        || !readable(t, d->images, d->image_count * sizeof *d->images)
        || !readable(t, d->entries, d->entries_end - d->entries))
        return 0;
    for (const Image *image = d->images; image < d->images + d->image_count; image++)
        if (image->entries != d->entries || image->entries_end != d->entries_end
            || !readable(t, image->start, image->end - image->start))
            return 0;
    if (fits(t, d, sizeof(Entry)))
        return sizeof(Entry);
    return fits(t, d, sizeof(OldEntry)) ? sizeof(OldEntry) : 0;
}

static const char *target_of(const Image *image)
{
    /* LLVM 16 puts a short header of its own in front. */
    size_t size = image->end - image->start;
    const Elf64_Ehdr *header = memmem(image->start, LESSER(size, 512), ELFMAG, SELFMAG);
    bool elf = header && (const uint8_t *)(header + 1) <= image->end;
    switch (elf ? header->e_machine : EM_NONE) {
    case EM_X86_64: return "x86-64 " HOST_PLUGIN;
    case EM_CUDA: return "NVIDIA GPU";
    case EM_AMDGPU: return AMD_GPU;
    default: return "other device";
    }
}

static void remember_target(const char *target)
{
    lock_state();
    size_t used = strlen(targets);
    *(strstr(target, HOST_PLUGIN) ? &host_target : &other_target) = target;
    if (!strstr(targets, target))
        snprintf(targets + used, sizeof targets - used, "%s%s", used ? " or " : "", target);
    unlock_state();
}

const char *image_targets(void) { return targets; }

static bool is_host_memory(const void *address)
{
    HostLayout layout = {0};
    bool is_found = extent_at(&(Thread){0}, &layout, (uintptr_t)address).range.size;
    free_layout(&layout);
    return is_found;
}

/* The runtime does not tell a device's kind. The host plugin's memory comes from malloc. */
const char *target_of_device(int device)
{
    static const char *known[256];
    const char **target = &known[(unsigned)device % 256];
    if (!host_target || !other_target)
        return targets;
    if (!LOAD(*target)) {
        void *byte = real_omp_target_alloc(1, device);
        STORE(*target, is_host_memory(byte) ? host_target : other_target);
        real_omp_target_free(byte, device);
    }
    return *target;
}

bool is_host_plugin(int device) { return host_target && (!other_target || target_of_device(device) == host_target); }

void note_requirements(Thread *t, uint64_t flags)
{
    if (!(flags & (OMP_REQ_UNIFIED_SHARED_MEMORY | OMP_REQ_AUTO_ZERO_COPY)))
        return;
    unified_memory = true;
    char text[256];
    snprintf(text, sizeof text, "the program %s, so its kernels use host memory; the trace has what their "
             "launches name or point to, and not what they find in other ways",
             flags & OMP_REQ_UNIFIED_SHARED_MEMORY ? "requires unified_shared_memory" : "runs with automatic zero-copy");
    begin_fact(t, "warning", 1);
    key_text(t, "text", text);
}

static Kernel *kernel_at(const void *key)
{
    Kernel *kernel = key ? (Kernel *)find_word(&kernels, (uintptr_t)key) : NULL;
    return kernel && LOAD(kernel->is_registered) ? kernel : NULL;
}

/* A record is never freed: another thread may be launching its kernel as the program exits. */
static void remember_kernel(const void *key, const char *symbol)
{
    lock_state();
    Kernel *kernel = (Kernel *)find_word(&kernels, (uintptr_t)key);
    if (!kernel)
        put_word(&kernels, (uintptr_t)key, (uintptr_t)(kernel = allocate(sizeof *kernel)));
    if (!kernel->is_registered || kernel->symbol != symbol)
        *kernel = (Kernel){.symbol = symbol};
    STORE(kernel->is_registered, true);
    unlock_state();
}

static void remember_entry(Entry entry)
{
    if (entry.flags & OMP_ENTRY_REQUIRES)
        return;
    if (entry.size) {
        add_range(&omp_globals, range_of(entry.address, entry.size));
        if (entry.size == sizeof(void *) && strstr(entry.name, "_decl_tgt_ref_ptr"))
            remember_reference(entry.address);
    } else if (entry.address) {
        remember_kernel(entry.address, entry.name);
    }
}

static void put_entry(Thread *t, Entry entry)
{
    put_array(t, 7);
    put_address(t, entry.address);
    put_text(t, entry.name);
    put_uint(t, entry.size);
    put_uint(t, entry.flags);
    put_uint(t, entry.data);
    put_uint(t, entry.kind);
    put_address(t, entry.auxiliary);
}

void capture_images(Thread *t, const void *descriptor)
{
    const Descriptor *d = descriptor;
    size_t layout = layout_of(t, d);
    check_runtime(t);
    if (!layout) {
        runtime_is_unknown = true;
        put_gap(t, "the program's offload entries have a layout that is unknown to offtrace; " KNOWN_RUNTIMES);
        return;
    }
    begin_note(t, "images", 4);
    key_uint(t, "layout", layout);
    put_text(t, "targets");
    put_array(t, d->image_count);
    for (const Image *image = d->images; image < d->images + d->image_count; image++) {
        remember_target(target_of(image));
        put_text(t, target_of(image));
    }
    put_text(t, "images");
    put_array(t, d->image_count);
    for (const Image *image = d->images; image < d->images + d->image_count; image++)
        put_region_data(t, span(image->start, image->end - image->start));
    put_text(t, "entries");
    put_array(t, (d->entries_end - d->entries) / layout);
    for (const uint8_t *at = d->entries; at < d->entries_end; at += layout)
        put_entry(t, entry_at(at, layout));
    for (const uint8_t *at = d->entries; at < d->entries_end; at += layout)
        if (entry_at(at, layout).flags & OMP_ENTRY_REQUIRES)
            note_requirements(t, entry_at(at, layout).data);
    learn_entries(t, d);
}

void learn_entries(Thread *t, const void *descriptor)
{
    const Descriptor *d = descriptor;
    size_t layout = layout_of(t, d);
    for (const uint8_t *at = layout ? d->entries : NULL; at && at < d->entries_end; at += layout)
        remember_entry(entry_at(at, layout));
}

/* A compiler puts the list of images close to the descriptor. */
bool is_descriptor(Thread *t, const void *address)
{
    enum { MOST_IMAGES = 64, NEAR = 1 << 16 };
    const Descriptor *d = address;
    return d->image_count > 0 && d->image_count <= MOST_IMAGES && d->entries <= d->entries_end
           && (uintptr_t)d->images - (uintptr_t)d + NEAR < 2 * NEAR && layout_of(t, d)
           && d->images->start < d->images->end;
}

void forget_images(Thread *t, const void *descriptor)
{
    const Descriptor *d = descriptor;
    size_t layout = layout_of(t ?: &(Thread){0}, d);
    if (!layout)
        return;
    for (const uint8_t *at = d->entries; at < d->entries_end; at += layout) {
        Entry entry = entry_at(at, layout);
        Kernel *kernel = kernel_at(entry.address);
        if (entry.size)
            remove_ranges(&omp_globals, range_of(entry.address, entry.size));
        else if (kernel)
            STORE(kernel->is_registered, false);
    }
}

const char *kernel_name_at(const void *key)
{
    Kernel *kernel = kernel_at(key);
    if (!kernel)
        return NULL;
    if (!LOAD(kernel->name))
        STORE(kernel->name, readable_kernel_name(kernel->symbol));
    return LOAD(kernel->name);
}

bool has_other_image(void) { return LOAD(other_target); }

Answer **variables_of_kernel(const void *key, const char **symbol)
{
    Kernel *kernel = kernel_at(key);
    *symbol = kernel ? kernel->symbol : NULL;
    return kernel ? &kernel->variables : NULL;
}

uint32_t kernel_label(Thread *t, const void *key)
{
    Kernel *kernel = kernel_at(key);
    if (kernel && LOAD(kernel->labelled_in) != t->segment) {
        STORE(kernel->label, intern_label(t, kernel_name_at(key)));
        STORE(kernel->labelled_in, t->segment);
    }
    return kernel ? LOAD(kernel->label) : 0;
}
