// A valid program, chosen by the seed that is its argument. Its sections rarely start at 0, and the
// host's copies go stale. Each round has one launch, which returns a sum of all that it reached.
#include "../check.h"
#include "../../rounds.h"

// Two slots share an array, with a section each. Both may be mapped, even back to back.
enum { SLOTS = 6, HALF = 300, DEVICES = 2, STEPS_PER_ROUND = 4, SCRATCH = 32 };

typedef struct {
  unsigned tag, *data;
} Holder;

typedef struct {
  unsigned *array, *on_device; // the latter is from use_device_ptr, or NULL
  int first, length, device, references, has_holder, is_stored;
  Holder holder;
} Slot;

#pragma omp begin declare target
unsigned salt = 1, *stored[SLOTS]; // kernels keep device addresses here

static unsigned stir(unsigned *values, int first, int length) {
  unsigned sum = salt++;
  for (int i = first; i < first + length; i++)
    sum = sum * 31 + (values[i] = values[i] * 5 + sum);
  return sum;
}
#pragma omp end declare target

static Slot slots[SLOTS];
static unsigned *scratch[DEVICES];

static int below(int limit) { return rand() % limit; }

static void scribble(const Slot *s) {
  for (int i = s->first; i < s->first + s->length; i++)
    s->array[i] = rand();
}

static void choose_section(Slot *s) {
  int start = (s - slots) % 2 * HALF, skipped = below(3) ? below(below(2) ? 3 : HALF / 2) : 0;
  s->first = start + skipped;
  s->length = below(2) ? HALF - skipped : 8 + below(HALF / 4);
  s->device = below(4) == 0;
  scribble(s);
}

static void enter(Slot *s) {
  if (!s->references)
    choose_section(s);
  unsigned *a = s->array;
  int first = s->first, length = s->length, device = s->device;
  Holder *h = &s->holder;
  if (s->references++ || below(3) == 0) {
#pragma omp target enter data map(to : a[first : length]) device(device)
  } else if (below(2)) {
#pragma omp target enter data map(alloc : a[first : length]) device(device)
#pragma omp target update to(a[first : length]) device(device)
  } else {
    *h = (Holder){rand(), a};
    s->has_holder = 1;
#pragma omp target enter data map(to : h[0 : 1], h->data[first : length]) device(device)
  }
}

static void leave(Slot *s) {
  unsigned *a = s->array;
  int first = s->first, length = s->length, device = s->device;
  Holder *h = &s->holder;
  if (below(4) == 0) {
#pragma omp target exit data map(delete : a[first : length]) device(device)
    s->references = 0;
  } else {
#pragma omp target exit data map(from : a[first : length]) device(device)
    s->references--;
  }
  if (s->references)
    return;
#pragma omp target exit data map(delete : h[0 : 1]) device(device) if (s->has_holder)
  s->has_holder = s->is_stored = 0;
  s->on_device = NULL;
}

// A pointer finds the first mapped section after it.
static int is_found_by_pointer(const Slot *s) {
  return (s - slots) % 2 == 0 || !s[-1].references || s[-1].device != s->device;
}

static void use_mapped(Slot *s) {
  unsigned *a = s->array;
  int skipped = below(4), first = s->first + skipped, length = s->length - skipped - below(4);
  int device = s->device, host = omp_get_initial_device();
  switch (below(5)) {
  case 0:
    scribble(s);
#pragma omp target update to(a[first : length]) device(device)
    break;
  case 1: {
#pragma omp target update from(a[first : length]) device(device)
    break;
  }
  case 2:
    if (s->on_device)
      CHECK(!omp_target_memcpy(a, s->on_device, 4 * length, 4 * first, 4 * first, host, device));
    break;
  default:
    if (is_found_by_pointer(s)) {
#pragma omp target data use_device_ptr(a) device(device)
      s->on_device = a;
    }
  }
}

static void renew_scratch(int device) {
  unsigned values[SCRATCH];
  for (int i = 0; i < SCRATCH; i++)
    values[i] = rand();
  omp_target_free(scratch[device], device);
  scratch[device] = omp_target_alloc(sizeof values, device);
  CHECK(!omp_target_memcpy(scratch[device], values, sizeof values, 0, 0, device,
                           omp_get_initial_device()));
}

static unsigned launch(Slot *s) {
  if (!s->references)
    choose_section(s);
  unsigned sum, *a = s->array, *on_device = s->on_device, *raw = scratch[s->device];
  unsigned weights[3] = {rand(), rand(), rand()};
  int first = s->first, length = s->length, device = s->device, slot = s - slots;
  Holder *h = &s->holder;
  if (s->is_stored && below(2)) {
#pragma omp target map(from : sum) device(device)
    sum = stir(stored[slot], 0, length);
  } else if (on_device && below(2)) {
#pragma omp target is_device_ptr(on_device) map(from : sum) device(device)
    sum = stir(on_device, first, length);
  } else if (s->has_holder && below(2)) {
#pragma omp target map(from : sum) device(device)
    sum = stir(h->data, first, length) + h->tag++;
  } else if (s->references && is_found_by_pointer(s) && below(4)) {
#pragma omp target map(from : sum) device(device)
    sum = stir(stored[slot] = a + first, 0, length);
    s->is_stored = 1;
  } else if (raw && below(2)) {
#pragma omp target is_device_ptr(raw) map(a[first : length]) map(from : sum) device(device)
    sum = stir(raw, 0, SCRATCH) + stir(a, first, length);
  } else {
#pragma omp target firstprivate(weights) map(always, to : a[first : length]) map(from : sum) device(device)
    sum = stir(a, first, length) + stir(weights, 0, 3);
  }
  return sum;
}

// A second argument says how many devices get raw memory at the start. No more is allocated then.
int main(int argc, char **argv) {
  srand(atoi(argv[1]));
  for (int i = 0; i < SLOTS; i++)
    slots[i].array = i % 2 ? slots[i - 1].array : calloc(2 * HALF, sizeof(unsigned));
  for (int device = 0; argc > 2 && device < atoi(argv[2]); device++)
    renew_scratch(device);
  do {
    for (int step = 0; step < STEPS_PER_ROUND; step++) {
      Slot *s = &slots[below(SLOTS)];
      int kind = below(10), device = below(DEVICES);
      if (kind == 0 && argc == 2)
        renew_scratch(device);
      else if (kind < 2 || !s->references)
        enter(s);
      else if (kind < 4)
        leave(s);
      else
        use_mapped(s);
    }
    fprintf(stderr, "%u\n", launch(&slots[below(SLOTS)]));
  } while (next_round());
}
