// Clang passes a kernel its variables in the order of their first use, which EDIT changes.
#include "../check.h"

#ifndef EDIT
#define EDIT out[i] = scale * in[i] + shift + pair.second[i]
#endif

int main(void) {
  int *in = random_array(N), *out = random_array(N), extra = random_int();
  double scale = random_int(), shift = 0.5;
  struct {
    int first, *second;
  } pair = {extra, random_array(N)};
#pragma omp target map(in[0 : N], out[0 : N]) map(to : pair.first, pair.second[0 : N])
  for (int i = 0; i < N; i++) {
    EDIT;
  }
}
