/* Finds NaNs in bytes whose type is seldom known. */
#pragma once

typedef struct {
    Elements type; /* FLOATS or DOUBLES, or UNTYPED if there is no NaN */
    size_t element;
} Nan;

/* `declared` is the type in a kernel's signature, and `earlier` what such bytes held before. */
Nan find_nan(const void *data, size_t size, Elements declared, Elements earlier);
/* From a sample. UNTYPED if it is blank, or could be anything. */
Elements guess_elements(const void *data, size_t size);
