/* A transform's lists of buffers have no count: a planar layout takes two, and any other one. */
#pragma once
#include "table.h"

enum { PLANAR_INPUT = 1, PLANAR_OUTPUT = 2 };

/* plans.c */
void remember_layouts(uint64_t plan, unsigned input, unsigned output);
size_t buffers_of(uint64_t plan, unsigned side);
