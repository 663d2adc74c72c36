/* One recorder for the functions that have no rule, take only words, and return a status. */
#pragma once

/* What a word is. The kinds of object count up from zero. */
enum { NO_WORD = -1, UNSIGNED_WORD = -2, SIGNED_WORD = -3, STRING_WORD = -4 };

/* `kinds` ends with NO_WORD. */
uint32_t record_plain(uint16_t function, int slot, const int16_t *kinds, const uint64_t *words);
