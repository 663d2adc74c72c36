// Finds the traced libraries and points their functions at the agent's wrappers. Nothing here runs
// per call. The build puts `APIS`, elf.js, the processor's script and the APIs' own in front.

let agent;
const patched = new Map(); // by a library's base address: its [function, target] pairs

// A newer library has functions that the table lacks.
function unknownExports(module, api, find) {
  if (!api.exports) return [];
  const known = new Set(api.functions), pattern = new RegExp(api.exports);
  return symbolNames(module).filter(name => !known.has(name) && pattern.test(name) && find(name) !== null);
}

function hookLibrary(module, api, find) {
  const placed = [], refused = [], pairs = patched.get(module.base.toString()) ?? [];
  const targets = new Set(pairs.map(([, target]) => target.toString()));
  const unknown = unknownExports(module, api, find);
  const patches = patcher(module, api.functions.length + unknown.length);
  api.functions.forEach((name, offset) => {
    const symbol = find(name), index = api.first + offset;
    if (symbol === null) return;
    const target = symbol.address;
    try {
      if (targets.has(target.toString())) throw new Error("a second name");
      const wrapper = agent.reserve(index, target);
      if (wrapper.isNull()) throw new Error("no wrapper left");
      patches.add(symbol, wrapper, real => agent.bind(index, target, real));
      placed.push({ name, target, code: target.readU64() });
      pairs.push([index, target]);
      targets.add(target.toString());
    } catch {
      agent.bind(index, target, NULL);
      refused.push(name);
    }
  });
  for (const name of unknown) {
    const symbol = find(name), address = symbol.address.toString();
    if (targets.has(address)) continue; // a second name
    targets.add(address);
    try {
      const wrapper = agent.reserveUnknown(Memory.allocUtf8String(name), symbol.address);
      if (wrapper.isNull()) throw new Error("no wrapper left");
      patches.add(symbol, wrapper, real => agent.bindUnknown(wrapper, real));
    } catch {
      refused.push(name);
    }
  }
  patched.set(module.base.toString(), pairs);
  patches.apply();
  const hooked = [];
  for (const { name, target, code } of placed) (target.readU64().equals(code) ? refused : hooked).push(name);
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

// In the order of `Exports` in core/python.c.
const PYTHON_SYMBOLS = [
  "Py_Version", "PyCode_Type", "_Py_DecRefShared", "Py_IsInitialized", "PyGILState_GetThisThreadState",
  "PyUnstable_InterpreterFrame_GetLine", "PyCode_Addr2Line", "PyUnicode_GetLength", "PyUnicode_ReadChar",
];

function lookForPython(find) {
  if (find("PyCode_Addr2Line") === null || find("Py_Version", STT_OBJECT) === null) return;
  const exports = Memory.alloc(PYTHON_SYMBOLS.length * Process.pointerSize);
  PYTHON_SYMBOLS.forEach((name, index) => {
    const symbol = find(name) ?? find(name, STT_OBJECT);
    exports.add(index * Process.pointerSize).writePointer(symbol?.address ?? NULL);
  });
  agent.foundPython(exports);
}

// A symbol whose parameters changed has a row for each form.
const finderOfRows = (api, find) => name => {
  for (const [row, [symbol, sign]] of Object.entries(api.successors ?? {}))
    if (name === row || name === symbol)
      return (find(sign) !== null) === (name === row) ? find(symbol) : null;
  return find(name);
};

function onAdded(module) {
  const find = exportFinder(module);
  lookForPython(find);
  const enclosing = agent.enclosingFunction();
  for (const api of APIS) {
    // What a runtime loads for itself is its driver, whatever names that exports.
    const isDriver = enclosing >= api.first && enclosing < api.first + api.functions.length;
    const fetched = mustWait && FETCHED[api.name]?.(module, find);
    if (fetched) waiting.push({ module, api, find: fetched });
    if (isDriver || !api.libraries.some(names => names.every(name => find(name) !== null))) continue;
    if (mustWait) waiting.push({ module, api, find: finderOfRows(api, find) });
    else hookLibrary(module, api, finderOfRows(api, find));
  }
}

function onRemoved(module) {
  agent.unloaded(module.base, module.size);
  waiting = waiting.filter(library => !library.module.base.equals(module.base));
  for (const [index, target] of patched.get(module.base.toString()) ?? [])
    agent.bind(index, target, NULL);
  patched.delete(module.base.toString());
}

// For --sanitize. No other thread may be inside these while they are patched. Another allocator,
// such as AddressSanitizer's, is left alone: its functions may be too short to patch.
function hookAllocator(find) {
  const names = ["free", "posix_memalign", "malloc_usable_size"];
  const targets = names.map(name => Module.getGlobalExportByName(name));
  if (!targets.every(each => Process.findModuleByAddress(each)?.name.startsWith("libc.so"))) return;
  find("offtrace_usable_size", STT_OBJECT).writePointer(targets.pop());
  targets.forEach((target, index) => {
    try {
      const real = Interceptor.replaceFast(target, find(`offtrace_${names[index]}`));
      find(`offtrace_real_${names[index]}`, STT_OBJECT).writePointer(real);
    } catch {} // the hashes still show most frees
  });
  Interceptor.flush();
}

rpc.exports.start = (agentPath, recorderName, isRunning, hasOneThread) => {
  const library = Module.load(agentPath);
  const symbols = exportFinder(library), find = (...what) => symbols(...what).address;
  // A call that is not exclusive would apply the pending patches, before they are bound.
  const options = { exceptions: "propagate", scheduling: "exclusive" };
  const native = (name, result, ...params) =>
    new NativeFunction(find(`offtrace_${name}`), result, params, options);
  agent = {
    library,
    endThread: find("offtrace_end_thread"),
    beforePthreadExit: find("offtrace_before_pthread_exit"),
    reserve: native("reserve", "pointer", "uint", "pointer"),
    bind: native("bind", "void", "uint", "pointer", "pointer"),
    reserveUnknown: native("reserve_unknown", "pointer", "pointer", "pointer"),
    bindUnknown: native("bind_unknown", "void", "pointer", "pointer"),
    enclosingFunction: native("enclosing_function", "int"),
    foundPython: native("found_python", "void", "pointer"),
    unloaded: native("unloaded", "void", "pointer", "size_t"),
    hookedLate: native("hooked_late", "void"),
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
  if (!isRunning && hasOneThread && native("wants_allocator", "bool")()) hookAllocator(find);
  return 0;
};

const pthreadExit = () => Module.getGlobalExportByName("pthread_exit");

// The functions that `commit` and `watchMainThread` will patch.
rpc.exports.waiting = () => [
  pthreadExit(),
  ...waiting.flatMap(({ module, api, find }) =>
    [...api.functions, ...unknownExports(module, api, find)].flatMap(name => find(name)?.address ?? [])),
];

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

rpc.exports.threadEnding = () => agent.endThread;

rpc.exports.watchMainThread = () => {
  Interceptor.attach(pthreadExit(), agent.beforePthreadExit);
  Interceptor.flush();
};
