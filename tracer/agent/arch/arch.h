/* Chooses the code that depends on the processor. A port adds its own .h, .js and .py here. */
#pragma once

#if defined(__x86_64__)
#include "x86_64.h"
#else
#error "offtrace records only on x86-64"
#endif
