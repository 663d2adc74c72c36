// A recorder must get right: members mapped through "this", by a constructor
// that runs before main and a destructor that runs after it.
#include "check.h"

namespace {
class Vector {
public:
  Vector() : size(N), data(random_array(N)) {
#pragma omp target enter data map(to : this[0:1], data[0:size])
  }
  ~Vector() {
#pragma omp target exit data map(release : data[0:size])
#pragma omp target exit data map(delete : this[0:1])
    free(data);
  }
  void scale(int factor) {
#pragma omp target
    for (int i = 0; i < size; i++)
      data[i] *= factor;
#pragma omp target update from(data[0:size])
  }

  long size;
  int *data;
} vector;
} // namespace

int main() {
  int old[N], factor = random_int();
  memcpy(old, vector.data, sizeof old);
  vector.scale(factor);
  CHECK_EACH(N, vector.data[i] == factor * old[i]);
}
