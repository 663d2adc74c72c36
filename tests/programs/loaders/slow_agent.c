/* For LD_AUDIT: holds up the loading of Frida's agent, as a machine that is far too busy does.
 * Only that agent needs librt. */
#define _GNU_SOURCE
#include <fnmatch.h>
#include <link.h>
#include <unistd.h>

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map *library, Lmid_t space, uintptr_t *cookie)
{
    (void)space, (void)cookie;
    if (!fnmatch("*/librt.so*", library->l_name, 0))
        sleep(6);
    return 0;
}
