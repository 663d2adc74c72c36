// Finds the traced libraries and points their functions at the agent's wrappers.
// Nothing here runs per call. The build puts `APIS` in front.

const PT_LOAD = 1, PT_DYNAMIC = 2;
const DT_STRTAB = 5, DT_SYMTAB = 6, DT_HASH = 4, DT_GNU_HASH = 0x6ffffef5;

function dynamicTables(base) {
  const tables = new Map();
  let bias = null;
  const headers = base.add(base.add(32).readU64());
  for (let i = 0; i < base.add(56).readU16(); i++) {
    const header = headers.add(56 * i);
    const address = header.add(16).readPointer();
    if (header.readU32() === PT_LOAD && bias === null) bias = base.sub(address.and(ptr(0xfff).not()));
    if (header.readU32() !== PT_DYNAMIC) continue;
    for (let entry = bias.add(address); entry.readU32() !== 0; entry = entry.add(16)) {
      const value = entry.add(8).readPointer();
      tables.set(entry.readU32(), value.compare(base) < 0 ? bias.add(value) : value);
    }
  }
  return { tables, bias };
}

function* gnuCandidates(table, name) {
  let hash = 5381;
  for (const letter of name) hash = (hash * 33 + letter.charCodeAt(0)) >>> 0;
  const bucketCount = table.readU32(), firstSymbol = table.add(4).readU32();
  const buckets = table.add(16 + 8 * table.add(8).readU32());
  let index = buckets.add(4 * (hash % bucketCount)).readU32();
  for (; index >= firstSymbol && index !== 0; index++) {
    const link = buckets.add(4 * (bucketCount + index - firstSymbol)).readU32();
    if ((link | 1) === (hash | 1)) yield index;
    if (link & 1) return;
  }
}

function* sysvCandidates(table, name) {
  let hash = 0;
  for (const letter of name) {
    hash = (hash << 4) + letter.charCodeAt(0);
    hash = (hash ^ ((hash >>> 24) & 0xf0)) & 0x0fffffff;
  }
  const bucketCount = table.readU32();
  const word = at => table.add(8 + 4 * at).readU32();
  for (let index = word(hash % bucketCount); index !== 0; index = word(bucketCount + index)) yield index;
}

// Reads the library's own symbol table. Asking the dynamic linker would find its dependencies'
// symbols too, and is not safe while it is still loading the library.
function exportFinder(module) {
  const { tables, bias } = dynamicTables(module.base);
  const candidates = name =>
    tables.has(DT_GNU_HASH) ? gnuCandidates(tables.get(DT_GNU_HASH), name)
    : tables.has(DT_HASH) ? sysvCandidates(tables.get(DT_HASH), name)
    : [];
  return name => {
    for (const index of candidates(name)) {
      const symbol = tables.get(DT_SYMTAB).add(24 * index);
      const isFunction = (symbol.add(4).readU8() & 0xf) === 2 && symbol.add(6).readU16() !== 0;
      if (isFunction && tables.get(DT_STRTAB).add(symbol.readU32()).readCString() === name)
        return bias.add(symbol.add(8).readPointer());
    }
    return null;
  };
}

let agent;
const patched = new Map(); // by a library's base address: its [function, target] pairs

const JUMP_BYTES = 5, FUNCTION_ALIGNMENT = 16, NOP = 0x90, RET = 0xc3;

// A function that ends before the shortest jump would gets its `ret` moved into the padding
// behind it. Written from the back, the code is whole at every moment.
function lengthen(target) {
  const end = target.add(JUMP_BYTES), before = place => place.compare(end) < 0;
  let last = Instruction.parse(target);
  for (; last.mnemonic !== "ret"; last = Instruction.parse(last.next))
    if (!before(last.next) || last.groups.includes("jump")) return;
  if (!before(last.next) || !target.and(FUNCTION_ALIGNMENT - 1).isNull()) return;
  let padding = last.next;
  for (; padding.compare(end) <= 0; padding = Instruction.parse(padding).next)
    if (!["int3", "nop"].includes(Instruction.parse(padding).mnemonic)) return;
  const spare = end.sub(last.address).toInt32();
  Memory.patchCode(last.address, spare + 1, code => {
    for (let at = spare; at >= 0; at--) code.add(at).writeU8(at === spare ? RET : NOP);
  });
}

const NEAR = 0x7fff0000, DETOUR_BYTES = 128;
const detourPages = []; // Frida frees what is not referred to

// `replaceFast` needs 16 bytes, and most functions of NVIDIA's loader have 14. `replace` takes them,
// but adds 600 ns to a call. So they get a short jump to a long one, in memory near their library.
function detourMaker(module, count) {
  let free = null;
  return (target, wrapper, bind) => {
    if (free === null) {
      const size = Math.ceil(count * DETOUR_BYTES / Process.pageSize) * Process.pageSize;
      free = Memory.alloc(size, { near: module.base, maxDistance: NEAR - module.size - size });
      detourPages.push(free);
      Memory.protect(free, size, "r-x");
    }
    const detour = free;
    free = free.add(DETOUR_BYTES);
    writeCode(detour, DETOUR_BYTES, writer => {
      writer.putJmpAddress(wrapper);
      const original = writer.pc, relocator = new X86Relocator(target, writer);
      for (let moved = 0; moved < JUMP_BYTES; )
        if ((moved = relocator.readOne()) === 0) throw new Error("shorter than a jump");
      relocator.writeAll();
      if (!relocator.eoi) writer.putJmpAddress(relocator.input.next);
      bind(original);
    });
    writeCode(target, JUMP_BYTES, writer => writer.putJmpAddress(detour));
  };
}

function writeCode(address, size, write) {
  Memory.patchCode(address, size, code => {
    const writer = new X86Writer(code, { pc: address });
    write(writer);
    writer.flush();
  });
}

// `bind` is told what runs the original code, before any call can reach the wrapper.
function patch(target, wrapper, bind, detour) {
  // Frida would follow the jump and patch its destination, which other functions may share.
  const first = Instruction.parse(target);
  const opening = first.mnemonic === "endbr64" ? Instruction.parse(first.next) : first;
  if (opening.mnemonic.endsWith("jmp")) return detour(target, wrapper, bind);
  // Frida may remember a hook in an unloaded library here, and would then patch nothing.
  // Reverting reads the code, so it could not be done when that library went.
  Interceptor.revert(target);
  try {
    bind(Interceptor.replaceFast(target, wrapper));
  } catch {
    detour(target, wrapper, bind);
  }
}

function hookLibrary(module, api, find) {
  const placed = [], refused = [], pairs = patched.get(module.base.toString()) ?? [];
  const detour = detourMaker(module, api.functions.length);
  api.functions.forEach((name, offset) => {
    const target = find(name), index = api.first + offset;
    if (target === null) return;
    try {
      if (pairs.some(([, other]) => other.equals(target))) throw new Error("a second name");
      const wrapper = agent.reserve(index, target);
      if (wrapper.isNull()) throw new Error("no wrapper left");
      lengthen(target);
      const code = target.readU64();
      patch(target, wrapper, real => agent.bind(index, target, real), detour);
      pairs.push([index, target]);
      placed.push({ name, isInForce: () => !target.readU64().equals(code) });
    } catch {
      agent.bind(index, target, NULL);
      refused.push(name);
    }
  });
  Interceptor.flush();
  const hooked = [];
  for (const { name, isInForce } of placed) (isInForce() ? hooked : refused).push(name);
  patched.set(module.base.toString(), pairs);
  announce(module, hooked, refused.length && `has functions that could not be hooked: ${refused.join(" ")}`);
}

function announce(module, hooked, fault) {
  const gap = fault ? `calls may be missing: ${module.path} ${fault}` : "";
  agent.announce(...[module.path, hooked.join(" "), gap].map(Memory.allocUtf8String));
}

// Frida would send an observer's error to the injector, which has long hung up.
const reporting = observe => module => {
  try {
    observe(module);
  } catch (error) {
    announce(module, [], `could not be examined: ${error.message}`);
  }
};

// Libraries that a running process has loaded already are patched once its threads are stopped.
let waiting = [], mustWait = false;

function onAdded(module) {
  const find = exportFinder(module);
  const enclosing = agent.enclosingFunction();
  for (const api of APIS) {
    // What a runtime loads for itself is its driver, whatever names that exports.
    const isDriver = enclosing >= api.first && enclosing < api.first + api.functions.length;
    if (isDriver || !api.libraries.some(names => names.every(name => find(name) !== null))) continue;
    if (mustWait) waiting.push({ module, api, find });
    else hookLibrary(module, api, find);
  }
}

function onRemoved(module) {
  waiting = waiting.filter(library => !library.module.base.equals(module.base));
  for (const [index, target] of patched.get(module.base.toString()) ?? [])
    agent.bind(index, target, NULL);
  patched.delete(module.base.toString());
}

rpc.exports.start = (agentPath, recorderName, isRunning) => {
  const library = Module.load(agentPath);
  const find = exportFinder(library);
  // A call that is not exclusive would put the pending patches in force, before they are bound.
  const options = { exceptions: "propagate", scheduling: "exclusive" };
  const native = (name, result, ...params) =>
    new NativeFunction(find(`offtrace_${name}`), result, params, options);
  agent = {
    library,
    rest: find("offtrace_rest"),
    reserve: native("reserve", "pointer", "uint", "pointer"),
    bind: native("bind", "void", "uint", "pointer", "pointer"),
    enclosingFunction: native("enclosing_function", "int"),
    hookedLate: native("hooked_late", "void"),
    outlast: native("outlast", "void", "pointer", "uint"),
    announce: native("announce", "void", "pointer", "pointer", "pointer"),
  };
  const error = native("connect", "int", "pointer")(Memory.allocUtf8String(recorderName));
  if (error !== 0) return error;
  mustWait = isRunning;
  agent.observer = Process.attachModuleObserver({ onAdded: reporting(onAdded), onRemoved });
  mustWait = false;
  // Frida's observer knows only the first namespace.
  Interceptor.attach(native("linker_notifier", "pointer")(), find("offtrace_check_namespaces"));
  Interceptor.flush();
  native("check_namespaces", "void")();
  return 0;
};

rpc.exports.waiting = () =>
  waiting.flatMap(({ api, find }) => api.functions.map(find).filter(target => target !== null));

rpc.exports.commit = () => {
  for (const { module, api, find } of waiting.splice(0)) {
    agent.hookedLate();
    hookLibrary(module, api, find);
  }
};

rpc.exports.own = (threads, descriptors) => [
  threads.filter(thread => Cloak.hasThread(thread)),
  descriptors.filter(descriptor => Cloak.hasFileDescriptor(descriptor)),
];

rpc.exports.restingPlace = () => agent.rest;

rpc.exports.outlast = threads => {
  const ids = Memory.alloc(4 * threads.length + 4);
  threads.forEach((thread, index) => ids.add(4 * index).writeS32(thread));
  agent.outlast(ids, threads.length);
};
