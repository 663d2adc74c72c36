/* Chooses the processor's part of unwinding. */
#pragma once

#if defined(__x86_64__)
#include "x86_64_frames.h"
#endif
