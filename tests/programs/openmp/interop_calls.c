// A recorder must get right: the interop routines called directly, on an object
// that may be null. Two of them are only a few bytes of code long.
#include "runtime.h"

typedef struct {
  uint32_t version, flags;
  int32_t thread;
} context_t;

void *__tgt_interop_get(location_t *, int32_t, int64_t, int32_t, void *,
                        context_t *, void *);
int __tgt_interop_use60(location_t *, void *, context_t *, void *);
int __tgt_interop_release(location_t *, void *, context_t *, void *);
int ompx_interop_add_completion_callback(void *, void (*)(void *, void *), void *);

static void on_completion(void *object, void *data) { (void)object, (void)data; }

int main(void) {
  int a[N], old[N], error;
  context_t context = {0};
  void *object = __tgt_interop_get(NULL, 0, 0, 0, NULL, &context, NULL);

  // The runtime rejects this property before it looks at the object.
  omp_interop_property_t unknown = 1;
  CHECK(!UNSHADOWED(omp_get_interop_int)(object, unknown, &error));
  CHECK(!UNSHADOWED(omp_get_interop_ptr)(object, unknown, &error));
  CHECK(!UNSHADOWED(omp_get_interop_str)(object, unknown, &error));
  CHECK(error == omp_irc_out_of_range);
  CHECK(!UNSHADOWED(omp_get_interop_name)(object, unknown));
  CHECK(!UNSHADOWED(omp_get_interop_type_desc)(object, unknown));

  ompx_interop_add_completion_callback(object, on_completion, NULL);
  __tgt_interop_use60(NULL, object, &context, NULL);
  __tgt_interop_release(NULL, object, &context, NULL);

  fill_both(a, old, N);
#pragma omp target map(tofrom : a)
  for (int i = 0; i < N; i++)
    a[i] *= 3;
  CHECK_EACH(N, a[i] == 3 * old[i]);
}
