#include "agent.h"
#include "word_map.h"

static void place(WordTable *table, uint64_t key, uint64_t value)
{
    size_t slot = first_slot((void *)key);
    while (table->slots[slot & table->mask].key)
        slot++;
    table->slots[slot & table->mask].value = value;
    STORE(table->slots[slot & table->mask].key, key);
    table->count++;
}

/* An old table is never freed: other threads may be reading it. */
void put_word(WordMap *map, uint64_t key, uint64_t value)
{
    WordTable *old = map->table;
    if (!old || old->count > old->mask / 2) {
        size_t slot_count = old ? 2 * (old->mask + 1) : 256;
        WordTable *table = allocate(sizeof *table + slot_count * sizeof *table->slots);
        table->mask = slot_count - 1;
        for (size_t slot = 0; old && slot <= old->mask; slot++)
            if (old->slots[slot].key)
                place(table, old->slots[slot].key, old->slots[slot].value);
        STORE(map->table, table);
    }
    place(map->table, key, value);
}
