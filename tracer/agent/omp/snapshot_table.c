/* The runtime tells its mappings only by printing them. */
#include "rules.h"

#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>

typedef struct {
    uintptr_t code;
    FILE ***slot;
} Search;

/* Finds the word through which the library that holds `code` reaches the variable `stdout`. */
static int find_stdout(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    Search *search = data;
    bool is_runtime = false;
    const ElfW(Phdr) *end = module->dlpi_phdr + module->dlpi_phnum, *p;
    for (p = module->dlpi_phdr; p < end; p++)
        is_runtime |= p->p_type == PT_LOAD && search->code - module->dlpi_addr - p->p_vaddr < p->p_memsz;
    for (p = module->dlpi_phdr; is_runtime && p < end; p++) {
        uintptr_t start = module->dlpi_addr + p->p_vaddr, stop = start + p->p_filesz;
        bool may_hold_it = p->p_type == PT_GNU_RELRO || (p->p_type == PT_LOAD && p->p_flags & PF_W);
        for (FILE ***word = (FILE ***)(start & -8); may_hold_it && (uintptr_t)word < stop; word++)
            if (*word == &stdout)
                search->slot = word;
    }
    return is_runtime;
}

/* Only the runtime's stdout is diverted: the program's other threads may be printing. */
static void print_table(FILE *stream)
{
    static FILE *diverted;
    Search search = {0};
    for (int slot = 0; slot < SLOTS && !search.code; slot++)
        search.code = (uintptr_t)slots[FUNCTION_ompx_dump_mapping_tables][slot].target;
    dl_iterate_phdr(find_stdout, &search);
    if (!search.slot)
        return;
    void *page = (void *)((uintptr_t)search.slot & -PAGE);
    bool was_writable = is_writable(search.slot);
    if (mprotect(page, PAGE, PROT_READ | PROT_WRITE) != 0)
        return;
    diverted = stream;
    STORE(*search.slot, &diverted);
    real_ompx_dump_mapping_tables();
    STORE(*search.slot, &stdout);
    if (!was_writable)
        mprotect(page, PAGE, PROT_READ);
}

static bool parse(const char *line, Row *row)
{
    char count[24], holds[24];
    int name_at = 0;
    sscanf(line, "%*s device %d info: %" SCNxPTR " %" SCNxPTR " %zu %23s %23s %n", &row->device,
           &row->host, &row->address, &row->size, count, holds, &name_at);
    if (!name_at)
        return false;
    row->is_permanent = strcmp(count, "INF") == 0;
    row->count = strtoull(count, NULL, 10);
    row->holds = strtoull(holds, NULL, 10);
    const char *name = line + name_at, *place = strstr(name, " at ");
    /* As a compiler spells a map's name. */
    snprintf(row->name, sizeof row->name, ";%.*s;unknown;0;0;;",
             place ? (int)LESSER(place - name, 100) : 0, name);
    return true;
}

static int by_address(const void *left, const void *right)
{
    const Row *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* `rows` is NULL if the runtime cannot tell. The caller frees it. */
Table read_table(void)
{
    char *text = NULL, *rest;
    size_t size = 0, lines = 0;
    Table table = {0};
    FILE *stream = open_memstream(&text, &size);
    begin_snapshot();
    print_table(stream);
    end_snapshot();
    fclose(stream);
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    table.rows = lines ? allocate((lines + 1) * sizeof(Row)) : NULL;
    for (char *line = strtok_r(text, "\n", &rest); lines && line; line = strtok_r(NULL, "\n", &rest))
        table.count += parse(line, &table.rows[table.count]) && table.rows[table.count].size;
    free(text);
    if (lines)
        qsort(table.rows, table.count, sizeof(Row), by_address);
    return table;
}

static int holding(const void *key, const void *member)
{
    uintptr_t address = *(const uintptr_t *)key;
    const Row *row = member;
    return address < row->address ? -1 : address - row->address >= row->size;
}

const Row *row_at(const Table *table, uintptr_t address)
{
    return table->count ? bsearch(&address, table->rows, table->count, sizeof(Row), holding) : NULL;
}
