/* Writes the calls that would restore or check a block's bytes on the device.
 *
 * The runtime does not say which pointers it has attached. They show where the device's word and
 * the host's lie as far apart as some block and its copy do.
 */
#include "rules.h"

enum { PIECE_BYTES = 64 << 20, WORD = sizeof(uintptr_t) };

const Row *pointee(Thread *t, const Table *table, int device, uintptr_t slot, uintptr_t on_device)
{
    /* This spares most data the closer look. */
    const Row *last = &table->rows[table->count - 1];
    if (!is_address(on_device) || on_device + FURTHEST_BEFORE < table->rows->address
        || on_device > last->address + last->size + FURTHEST_BEFORE || !readable(t, (void *)slot, WORD))
        return NULL;
    const Row *inside = row_at(table, on_device);
    uintptr_t on_host = *(uintptr_t *)slot;
    if (on_host == on_device || !is_address(on_host))
        return NULL;
    if (inside && inside->device == device && inside->address - inside->host == on_device - on_host)
        return inside;
    /* A pointer to a section such as p[10:5] lies before its block. */
    bool leads_to_mapped = false;
    for (const Row *row = table->rows; row < table->rows + table->count; row++) {
        if (row->device == device && row->address - row->host == on_device - on_host)
            return row;
        leads_to_mapped |= row->device == device && on_host - row->host < row->size;
    }
    /* The host has changed its pointer since, as by swapping two. */
    return leads_to_mapped && inside && inside->device == device ? inside : NULL;
}

/* Mapping both ends once more attaches the pointer, and unmapping them leaves it so. */
static void put_attachment(Thread *t, const Row *holder, uintptr_t slot, const Row *to, uintptr_t on_device)
{
    uintptr_t on_host = on_device - to->address + to->host;
    void *bases[] = {(void *)holder->host, (void *)slot}, *begins[] = {bases[0], (void *)to->host};
    int64_t sizes[] = {holder->size, to->size};
    uint64_t types[] = {0, OMP_TGT_MAPTYPE_PTR_AND_OBJ | MEMBER_OF_FIRST};
    const char *names[] = {holder->name, to->name};
    begin_note(t, "input", 3);
    key_region(t, span((void *)slot, WORD));
    put_text(t, "data");
    put_region_data(t, span(&on_host, WORD));
    put_effects(t, 2, EFFECT_FOUND);
    synthetic___tgt_target_data_begin_mapper(t, NULL, NULL, holder->device, 2, bases, begins, sizes,
                                             types, names, NULL);
    put_effects(t, 2, EFFECT_FOUND);
    synthetic___tgt_target_data_end_mapper(t, NULL, NULL, holder->device, 2, bases, begins, sizes,
                                           types, names, NULL);
}

static void put_bytes(Thread *t, const Row *row, Intent intent, uint8_t *piece, size_t piece_at,
                      size_t from, size_t to)
{
    int host = real_omp_get_num_devices();
    void *block = (void *)row->address;
    if (from < to && intent == WRITE_IT)
        synthetic_omp_target_memcpy(t, 0, block, piece, to - from, piece_at + from, from, row->device, host);
    else if (from < to)
        synthetic_omp_target_memcpy(t, 0, piece, block, to - from, from, piece_at + from, host, row->device);
}

/* A raw allocation is a row with no host address. */
void put_block(Thread *t, Reach *reach, const Row *row, Intent intent)
{
    memset(t->known_pages, 0, sizeof t->known_pages); /* the host may have freed its copy */
    uint8_t *piece = malloc(LESSER(row->size, PIECE_BYTES));
    for (size_t at = 0, size; at < row->size && t->session->listening; at += size) {
        size = LESSER(row->size - at, PIECE_BYTES);
        if (!piece || real_omp_target_memcpy(piece, (void *)row->address, size, 0, at,
                                             real_omp_get_num_devices(), row->device) != 0) {
            put_gap(t, "a block on an OpenMP device could not be read");
            break;
        }
        size_t done = 0;
        for (size_t i = -row->host % WORD; row->host && i + WORD <= size; i += WORD) {
            uintptr_t word, slot = row->host + at + i;
            memcpy(&word, piece + i, WORD);
            if (!is_address(word))
                continue;
            Row to = attached_row(t, reach, slot, word);
            if (!to.size)
                continue;
            put_bytes(t, row, intent, piece, at, done, i);
            done = i + WORD;
            if (intent == WRITE_IT)
                put_attachment(t, row, slot, &to, word);
        }
        put_bytes(t, row, intent, piece, at, done, size);
    }
    free(piece);
}
