// Under unified shared memory, each kernel finds the host's memory in another way.
#include "../check.h"
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#pragma omp requires unified_shared_memory

#pragma omp begin declare target
int factor, *table;
#pragma omp end declare target

typedef struct Node {
  struct Node *next;
  int *values;
} Node;

static void triple(int *a, int count) {
  int last = a[count - 1];
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++)
    a[i] *= 3;
  CHECK(a[count - 1] == 3 * last);
}

static void *in_own_arena(void *unused) {
  triple(random_array(N), N);
  return unused;
}

static void section(int *a) {
#pragma omp target map(a[8 : 8])
  for (int i = 8; i < 16; i++)
    a[i] += i;
}

static void from_the_middle(int *middle) {
#pragma omp target
  for (int i = 1; i < N / 2; i++)
    middle[i] += middle[-i];
}

static void linked_list(void) {
  Node *list = NULL;
  int sum = 0, expected = 0;
  for (int i = 0; i < 5; i++) {
    Node *node = malloc(sizeof *node);
    *node = (Node){list, random_array(4)};
    list = node;
    expected += node->values[3];
  }
#pragma omp target map(sum)
  for (Node *node = list; node; node = node->next)
    sum += node->values[3]++;
  CHECK(sum == expected);
}

static void through_globals(void) {
  factor = random_int(), table = random_array(N);
  int first = table[0];
#pragma omp target
  table[0] *= factor;
  CHECK(table[0] == first * factor);
}

int main(void) {
  enum { LARGE = 1 << 18 };
  mallopt(M_MMAP_THRESHOLD, LARGE);
  static int in_image[N];
  int on_stack[N], *large = calloc(LARGE, sizeof *large);
  int *pages = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fill(on_stack, N), fill(in_image, N), fill(large + LARGE - N, N), fill(pages, N);
  triple(random_array(N), N);
  triple(large + LARGE - N, N);
  triple(on_stack, N);
  triple(in_image, N);
#pragma omp target data map(pages[0 : N])
  triple(pages, N);
  section(random_array(N));
  from_the_middle(random_array(N) + N / 2);
  linked_list();
  through_globals();
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, in_own_arena, NULL) && !pthread_join(thread, NULL));
}
