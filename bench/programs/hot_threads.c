#include "running/hot_threads.c"
