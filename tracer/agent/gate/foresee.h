#pragma once
#include <stdbool.h>

typedef void *Dlopen(const char *file, int mode);

/* False only if opening this file is sure to load no traced library. */
bool may_load_traced_library(const char *file, void *caller, Dlopen *real_dlopen);
