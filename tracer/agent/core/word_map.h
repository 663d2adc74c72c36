/* A hash map from words to words, neither of them zero, that is read without a lock. */
#pragma once

typedef struct {
    size_t mask, count;
    struct { uint64_t key, value; } slots[];
} WordTable;

typedef struct {
    WordTable *table;
} WordMap;

/* Call it with the state lock held. */
void put_word(WordMap *map, uint64_t key, uint64_t value);

static inline uint64_t find_word(WordMap *map, uint64_t key)
{
    WordTable *table = LOAD(map->table);
    for (size_t slot = first_slot((void *)key); table; slot++) {
        uint64_t found = LOAD(table->slots[slot & table->mask].key);
        if (found == key)
            return table->slots[slot & table->mask].value;
        if (!found)
            break;
    }
    return 0;
}

static inline uint64_t mix_word(uint64_t hash, uint64_t word)
{
    return ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15;
}
