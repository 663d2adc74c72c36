// A running program may have fetched extension functions from a driver already. Those that a snapshot
// cannot make up for are patched in the driver itself.

const FETCHED_OPENCL = /Mem[A-Za-z]*INTEL$|DevicePointerEXT$|^clEnqueueCommandBufferKHR$/;
const MOST_PLATFORMS = 64;
const LOOK_UP_ENTRY = 107; // of clGetExtensionFunctionAddressForPlatform, in a driver's table

// Each gives a look-up of symbols, as `exportFinder` does, or null if this library is no driver.
const FETCHED = {
  opencl(module, find) {
    // Loaders export the core functions. So do a few drivers, which are hooked by name.
    if (find("clGetExtensionFunctionAddress") === null || find("clEnqueueNDRangeKernel") !== null) return null;
    const call = (address, result, ...params) => new NativeFunction(address, result, params, { exceptions: "propagate" });
    const lookUp = call(find("clGetExtensionFunctionAddress").address, "pointer", "pointer");
    const list = lookUp(Memory.allocUtf8String("clIcdGetPlatformIDsKHR"));
    const platforms = Memory.alloc(MOST_PLATFORMS * Process.pointerSize), count = Memory.alloc(4);
    if (list.isNull() || call(list, "int", "uint", "pointer", "pointer")(MOST_PLATFORMS, platforms, count)) return null;
    const platform = platforms.readPointer();
    const entry = count.readU32() ? platform.readPointer().add(LOOK_UP_ENTRY * Process.pointerSize).readPointer() : NULL;
    if (entry.isNull()) return null;
    const fetch = call(entry, "pointer", "pointer", "pointer"), symbols = new Map();
    for (const name of APIS.flatMap(api => api.functions).filter(each => FETCHED_OPENCL.test(each))) {
      const address = fetch(platform, Memory.allocUtf8String(name));
      if (address.compare(module.base) >= 0 && address.compare(module.base.add(module.size)) < 0)
        symbols.set(name, { address, size: 0 });
    }
    return symbols.size ? name => symbols.get(name) ?? null : null;
  },
};
