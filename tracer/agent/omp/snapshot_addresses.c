/* After an attach, a call may use device memory that was allocated before, whose size is not known. */
#include "rules.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>

static bool is_known_address(const Thread *t, const void *address)
{
    Raw allocation = allocation_holding(address);
    if (allocation.size && !allocation.is_partial)
        return true;
    for (int device = 0; device < real_omp_get_num_devices(); device++)
        if (indexed_row(device, (uintptr_t)address).size)
            return true;
    bool is_known = false;
    for (int device = 0; !is_known && device < real_omp_get_num_devices(); device++) {
        Reach reach = begin_reach(t, device);
        if (allocation.size) /* associations are not indexed */
            need_table(t, &reach);
        is_known = row_on_device(&reach, (uintptr_t)address).size
                   || row_on_device(&reach, section_with_base((uintptr_t)address)).size;
        end_reach(&reach);
    }
    return is_known;
}

static void mark_address_missing(Thread *t, const void *address)
{
    mark_missing(t, "the device memory at %p was allocated before the attach, and OpenMP cannot be asked "
             "for its extent", address);
}

void require_address(Thread *t, const void *address, int device)
{
    describe_lazily(t);
    if (hooked_late && address && !is_host(device) && allocation_holding(address).start != address
        && !is_known_address(t, address))
        mark_address_missing(t, address);
}

void require_association(Thread *t, void *start, size_t size, int device)
{
    if (hooked_late && start && !is_host(device) && adopt_allocation(start, size, device))
        saw_work();
    describe_lazily(t);
}

/* Nothing marks a device address that is passed by value. One lies in memory that the process has
 * reserved, which few numbers do, and in no library. */
static bool looks_like_device_address(const void *value)
{
    Dl_info library;
    return (uintptr_t)value >= PAGE && !dladdr(value, &library)
           && system_call(SYS_msync, (uintptr_t)value & -PAGE, PAGE, 1, 0) != -ENOMEM
           && (uintptr_t)value >> 47 == 0;
}

static bool is_in_items(Lists lists, const void *address)
{
    for (int i = 0; i < lists.count; i++) {
        bool is_indirect = lists.types[i] & (OMP_TGT_MAPTYPE_PTR_AND_OBJ | OMP_TGT_MAPTYPE_ATTACH);
        const void *first = is_indirect ? lists.begins[i] : LESSER(lists.bases[i], lists.begins[i]);
        if (!(lists.types[i] & OMP_TGT_MAPTYPE_LITERAL) && lists.sizes[i] > 0 && first <= address
            && (uintptr_t)address < (uintptr_t)lists.begins[i] + lists.sizes[i])
            return true;
    }
    return false;
}

static bool is_host_block(const void *address)
{
    for (int device = 0; device < real_omp_get_num_devices(); device++)
        if (real_omp_target_is_present((void *)address, device)
            || section_after(device, (uintptr_t)address, false).size)
            return true;
    return false;
}

void require_arguments(Thread *t, int64_t device, Lists lists, void **mappers)
{
    describe_lazily(t);
    for (int i = 0; hooked_late && can_read_lists(t, lists, NULL) && i < lists.count; i++) {
        const void *value = lists.begins[i];
        bool is_literal = lists.types[i] & OMP_TGT_MAPTYPE_LITERAL;
        if (!(lists.types[i] & OMP_TGT_MAPTYPE_TARGET_PARAM) || (!is_literal && lists.sizes[i])
            || (is_literal && lists.sizes[i] && lists.sizes[i] != sizeof value)
            || !looks_like_device_address(value))
            continue;
        if ((is_literal || !(is_in_items(lists, value) || is_host_block(value))) && !is_known_address(t, value))
            mark_address_missing(t, value);
    }
    save_items(t, device, lists, mappers, true);
}

void require_kernel_arguments(Thread *t, int64_t device, const struct kernel_args *a)
{
    if (!readable(t, a, sizeof *a))
        return describe_devices(t);
    Lists lists = {a->NumArgs, a->ArgBasePtrs, a->ArgPtrs, a->ArgSizes, a->ArgTypes};
    require_arguments(t, device, lists, a->ArgMappers);
}
