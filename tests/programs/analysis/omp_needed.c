// Transfers that look wasteful, but that the program would be wrong without.
#include "../openmp/check.h"

// The host sends a stale copy over the kernel's results. The last fetch then equals the last
// upload, although a kernel writes the array.
static void stale_host(void) {
  int stale[N];
  fill(stale, N);
#pragma omp target data map(tofrom : stale)
  for (int step = 0; step < 3; step++) {
#pragma omp target
    stale[7]++;
    stale[0] = -step;
#pragma omp target update to(stale)
  }
}

// The kernel names only the first half. It does not read the second, which may lie elsewhere.
static void split_array(void) {
  int *halves = random_array(N), *second = halves + N / 2, *ends = random_array(N), sum = 0;
#pragma omp target enter data map(to : halves[0 : N / 2], ends[0 : N / 4])
#pragma omp target enter data map(to : second[0 : N / 2], ends[N / 2 : N / 2])
#pragma omp target map(tofrom : sum)
  sum = halves[0] + ends[0];
#pragma omp target exit data map(release : halves[0 : N / 2], ends[0 : N / 4])
#pragma omp target exit data map(release : second[0 : N / 2], ends[N / 2 : N / 2])
}

// The kernel changes an array that is never fetched, and each run needs the same start.
static void restart(void) {
  int start[N], result = 0;
  fill(start, N);
#pragma omp target data map(to : start)
  for (int run = 0; run < 2; run++) {
#pragma omp target map(from : result)
    result = ++start[0];
    CHECK(result == start[0] + 1);
#pragma omp target update to(start)
  }
}

// Only the last round's upload is unused, so the directive has to stay.
static void next_input(void) {
  int input[2 * N], total = 0;
  fill(input, 2 * N);
#pragma omp target data map(to : input)
  for (int round = 0; round < 3; round++) {
#pragma omp target map(tofrom : total)
    total += input[0];
    input[0]++;
#pragma omp target update to(input)
  }
}

// The kernel changes nothing in its last round.
static void converge(void) {
  int values[3 * N] = {2};
#pragma omp target data map(to : values)
  for (int round = 0; round < 4; round++) {
#pragma omp target
    values[0] /= 2;
#pragma omp target update from(values)
  }
}

// What is sent to the allocation comes back under a host address.
static void associated(void) {
  int sent[N], fetched[N], device = omp_get_default_device();
  fill(sent, N);
  void *block = omp_target_alloc(sizeof sent, device);
  omp_target_memcpy(block, sent, sizeof sent, 0, 0, device, omp_get_initial_device());
  omp_target_associate_ptr(fetched, block, sizeof sent, 0, device);
#pragma omp target update from(fetched)
  omp_target_disassociate_ptr(fetched, device);
  omp_target_free(block, device);
  CHECK_EACH(N, fetched[i] == sent[i]);
}

// The second kernel finds the array through the address that the first one stored.
static void stored_address(void) {
  int stored[N], *address = NULL, seen = 0;
  fill(stored, N);
#pragma omp target data map(alloc : stored)
  {
#pragma omp target map(from : address)
    address = stored;
#pragma omp target update to(stored)
#pragma omp target is_device_ptr(address) map(from : seen)
    seen = address[1];
  }
  CHECK(seen == stored[1]);
}

// For `dump`: the NaN is made on the host, and comes in as a scalar.
static void scalars(double zero) {
  double alpha = zero / zero, result;
  int count = 42;
#pragma omp target map(from : result)
  result = alpha * count;
}

int main(int argc, char **argv) {
  stale_host();
  split_array();
  restart();
  next_input();
  converge();
  associated();
  stored_address();
  scalars(argc - 1);
}
