/* Keeps the image of each module and library, which no call gives back, until it is first used. */
#include "rules.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRAPPER_MAGIC = 0x466243B1 };
static const uint32_t FATBIN_MAGIC = 0xBA55ED50;

/* Newest first. None is freed, since kernels refer to them. */
static CudaModule *modules;

CudaModule *cuda_modules(void) { return LOAD(modules); }

static size_t greater(size_t a, size_t b) { return a > b ? a : b; }

static size_t elf_size(const uint8_t *image)
{
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    size_t size = greater(header.e_shoff + header.e_shnum * header.e_shentsize,
                          header.e_phoff + header.e_phnum * header.e_phentsize);
    for (unsigned i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, image + header.e_shoff + i * header.e_shentsize, sizeof section);
        /* Some of NVIDIA's own types of section have a size but no bytes. */
        if (section.sh_type == SHT_PROGBITS || section.sh_type == SHT_STRTAB
            || section.sh_type == SHT_SYMTAB)
            size = greater(size, section.sh_offset + section.sh_size);
    }
    return size;
}

/* The driver has accepted it, so it is a fatbin or its wrapper, a cubin, or PTX text. */
static Region image_at(const uint8_t *image)
{
    uint32_t magic;
    memcpy(&magic, image, sizeof magic);
    if (magic == WRAPPER_MAGIC) {
        memcpy(&image, image + 8, sizeof image);
        return image_at(image);
    }
    if (magic == FATBIN_MAGIC) {
        uint16_t header;
        uint64_t body;
        memcpy(&header, image + 6, sizeof header);
        memcpy(&body, image + 8, sizeof body);
        return span(image, header + body);
    }
    bool is_elf = memcmp(image, ELFMAG, SELFMAG) == 0;
    return span(image, is_elf ? elf_size(image) : strlen((const char *)image) + 1);
}

static int holds_as_constant(struct dl_phdr_info *library, size_t size, void *address)
{
    (void)size;
    for (unsigned i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)address - library->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return !(segment->p_flags & PF_W);
    }
    return false;
}

static void keep(void *nothing) { (void)nothing; }

static void assign(void *handle, CudaModule *module)
{
    Object *object = track_object(handle, KIND_MODULE);
    object->free_state = keep;
    object->state = module;
}

static CudaModule *add(void *handle, Region image, bool is_library, bool owns_image)
{
    CudaModule *module = allocate(sizeof *module);
    *module = (CudaModule){.handle = handle, .is_library = is_library, .owns_image = owns_image,
                           .image = image.start, .size = image.width};
    assign(handle, module);
    lock_state();
    module->next = modules;
    STORE(modules, module);
    unlock_state();
    return module;
}

void cuda_loaded(Thread *t, void *handle, const void *given, bool is_library)
{
    Region image = image_at(given);
    /* A framework loads gigabytes from its own libraries, where they stay. */
    bool may_change = !dl_iterate_phdr(holds_as_constant, (void *)image.start);
    if (may_change)
        image.start = memcpy(allocate(image.width), image.start, image.width);
    if (!t) /* an unloaded module at this address may be in the trace */
        cuda_renumber(handle);
    add(handle, image, is_library, may_change);
}

void cuda_loaded_file(Thread *t, void *handle, const char *path, bool is_library)
{
    struct stat about = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    fstat(file, &about);
    uint8_t *image = allocate(about.st_size + 1); /* PTX needs a final NUL */
    if (read(file, image, about.st_size) != about.st_size) {
        free(image);
        image = NULL;
    }
    close(file);
    if (!t)
        cuda_renumber(handle);
    add(handle, span(image, about.st_size + 1), is_library, true);
}

CudaModule *cuda_module(void *handle)
{
    Object *object = handle ? find_object(handle) : NULL;
    return object && kind_of(object) == KIND_MODULE ? object->state : NULL;
}

CudaModule *cuda_any_module(void *handle, bool is_library)
{
    lock_state();
    if (hooked_late && handle && !cuda_module(handle))
        add(handle, span(NULL, 0), is_library, false)->is_older = true;
    unlock_state();
    return cuda_module(handle);
}

void cuda_same_module(void *handle, void *library) { assign(handle, cuda_any_module(library, true)); }

void cuda_unload(Thread *t, void *handle)
{
    CudaModule *module = cuda_module(handle);
    if (!module || module->handle != handle)
        return;
    cuda_free_all(t, NULL, module);
    free(module->variables.bytes);
    if (module->owns_image)
        free((void *)module->image);
    module->image = module->handle = NULL;
}

uint64_t cuda_store_module(Thread *t, CudaModule *module)
{
    if (!module || !module->image || !is_mapped(module->image))
        return 0;
    uint64_t id = id_of(module->handle, KIND_MODULE);
    if (__atomic_exchange_n(&module->stored_in, cuda_recording(t), __ATOMIC_RELAXED)
        != cuda_recording(t)) {
        begin_note(t, "code", 2);
        key_uint(t, "module", id);
        put_text(t, "data");
        put_region_data(t, span(module->image, module->size));
    }
    return id;
}

void cuda_found_global(Thread *t, void *module, const char *name, void *address, size_t size)
{
    if (cuda_program(t))
        cuda_find_image(t, cuda_module(module), name, 0);
    cuda_add_global(t, cuda_module(module), name, address, size);
    if (cuda_place_of(address) == CUDA_MANAGED)
        cuda_managed_global(t, address, size);
    if (!cuda_program(t))
        return;
    uint64_t id = cuda_store_module(t, cuda_module(module)), context = cuda_context(t);
    begin_note(t, "global", 5);
    key_uint(t, "module", id);
    key_uint(t, "context", context);
    key_text(t, "name", name);
    key_uint(t, "address", (uintptr_t)address);
    key_uint(t, "size", size);
}
