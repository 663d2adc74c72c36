/* Built twice, with different values of LINE. */
#include <stddef.h>

#line LINE
void relay(size_t size, void (*function)(size_t)) { function(size); __asm__ volatile(""); }
