// A recorder must get right: entries of a layout that it does not know. It must
// not guess. The library has no image, so the runtime has no use for them.
#include "../runtime.h"

void __tgt_register_lib(void *), __tgt_unregister_lib(void *);

int main(void) {
  static entry_t entries[] = {{.version = 2, .kind = 1, .name = "from_the_future"}};
  struct {
    int32_t image_count;
    void *images;
    entry_t *begin, *end;
  } library = {0, NULL, entries, entries + 1};
  __tgt_register_lib(&library);
  __tgt_unregister_lib(&library);

  int a = random_int();
#pragma omp target map(tofrom : a)
  a++;
}
