// A recorder must get right: a mapper that calls another, here on an array of
// structs. MEMBER_OF counts within the list that the mappers push together.
#include "check.h"

typedef struct {
  long len;
  int *data;
} vector_t;
#pragma omp declare mapper(vector_t v) map(v, v.data[0:v.len])

typedef struct {
  vector_t x, y;
  long scale;
} problem_t;
#pragma omp declare mapper(problem_t p) map(p.x, p.y, p.scale)

int main(void) {
  problem_t ps[2];
  int old[2][N];
  for (int k = 0; k < 2; k++) {
    ps[k] = (problem_t){{N, random_array(N)}, {N, random_array(N)}, random_int()};
    memcpy(old[k], ps[k].y.data, sizeof old[k]);
  }
#pragma omp target map(tofrom : ps[0:2])
  for (int k = 0; k < 2; k++)
    for (int i = 0; i < ps[k].y.len; i++)
      ps[k].y.data[i] += ps[k].scale * ps[k].x.data[i];

  for (int k = 0; k < 2; k++) {
    CHECK_EACH(N, ps[k].y.data[i] == old[k][i] + ps[k].scale * ps[k].x.data[i]);
    free(ps[k].x.data);
    free(ps[k].y.data);
  }
}
