// omp_bystanders COUNT: launches reach blocks in several ways, while COUNT
// others are mapped. Each block has a size of its own.
#include "../openmp/check.h"

#pragma omp declare target
int global[5];
#pragma omp end declare target

int main(int argc, char **argv) {
  CHECK(argc == 2);
  for (int i = atoi(argv[1]); i > 0; i--) {
    int *other = random_array(1);
#pragma omp target enter data map(to : other[:1])
  }
  for (int size = 10; size < 30; size += 10) {
    int *plain = random_array(size), *exposed = random_array(size + 1);
    struct {
      int *whole, *section;
    } holder = {random_array(size + 2), random_array(N)};
#pragma omp target enter data map(to : plain[:size], exposed[:size + 1])
#pragma omp target enter data map(to : holder, holder.whole[:size + 2], holder.section[100:size + 3])
#pragma omp target
    plain[0] = ++global[0];
#pragma omp target map(to : holder)
    holder.whole[0] = holder.section[100]++;
    int *on_device = omp_get_mapped_ptr(exposed, omp_get_default_device());
#pragma omp target is_device_ptr(on_device)
    on_device[0]++;
#pragma omp target exit data map(delete : plain[:size], exposed[:size + 1])
#pragma omp target exit data map(delete : holder.whole[:size + 2], holder.section[100:size + 3], holder)
    free(plain);
    free(exposed);
  }
}
