// Patches a function's entry on x86-64. hooks.js uses `patcher`.

const JUMP_BYTES = 5, FUNCTION_ALIGNMENT = 16, NOP = 0x90, RET = 0xc3;
const FRIDA_PATCH_BYTES = 20; // a landing pad and a long jump
const SMALL_FUNCTION_BYTES = 64;

const endsFlow = ({ mnemonic }) => /(ret|jmp|ud2|hlt|int3)$/.test(mnemonic);

// How many bytes at a function's entry may be overwritten: none of the next function's, and none that
// a branch leads to. Only a small function loops to its first bytes; a larger has a prologue there.
function patchRoom(target, size) {
  if (size > SMALL_FUNCTION_BYTES) return size;
  let room = size || SMALL_FUNCTION_BYTES;
  for (let offset = 0, end = room; offset < end; ) {
    const instruction = Instruction.parse(target.add(offset));
    offset += instruction.size;
    if (size === 0 && endsFlow(instruction)) end = offset; // the symbol does not say where it ends
    room = Math.min(room, end);
    if (!instruction.groups.includes("branch_relative")) continue;
    const destination = ptr(instruction.operands[0].value.toString());
    if (destination.compare(target) > 0 && destination.compare(target.add(room)) < 0)
      room = destination.sub(target).toInt32();
  }
  return room;
}

// Makes room for a jump in a function that is shorter, by moving its `ret` into the padding behind
// it. Written from the back, the code is valid at every moment.
function lengthen(target, size) {
  const end = target.add(JUMP_BYTES), before = place => place.compare(end) < 0;
  let last = Instruction.parse(target);
  for (; last.mnemonic !== "ret"; last = Instruction.parse(last.next))
    if (!before(last.next) || last.groups.includes("jump")) return false;
  if (!before(last.next) || size >= JUMP_BYTES || !target.and(FUNCTION_ALIGNMENT - 1).isNull()) return false;
  // Padding reaches the next aligned address; a function that only begins with a nop does not.
  for (let at = last.next; at.compare(target.add(FUNCTION_ALIGNMENT)) < 0; at = Instruction.parse(at).next)
    if (!["int3", "nop"].includes(Instruction.parse(at).mnemonic)) return false;
  const spare = end.sub(last.address).toInt32();
  Memory.patchCode(last.address, spare + 1, code => {
    for (let at = spare; at >= 0; at--) code.add(at).writeU8(at === spare ? RET : NOP);
  });
  return true;
}

const NEAR = 0x7fff0000, DETOUR_BYTES = 128;
const detourPages = []; // Frida frees what is not referred to

// Points a library's functions at their wrappers. `add` throws if that cannot be done for one, and
// `apply` patches them all. Each one's `bind` is told what runs the original code, before any call
// can reach the wrapper.
function patcher(module, count) {
  const size = Math.ceil(count * DETOUR_BYTES / Process.pageSize) * Process.pageSize;
  try {
    detourPages.push(Memory.alloc(size, { near: module.base, maxDistance: NEAR - module.size - size }));
  } catch {
    return farPatcher;
  }
  return nearPatcher(detourPages.at(-1), size);
}

// A function gets a short jump to a long one, in memory near its library.
function nearPatcher(detours, size) {
  const patchesByPage = new Map(), writer = new X86Writer(detours);
  const relocator = new X86Relocator(detours, writer); // each new one builds a disassembler's tables
  let free = detours;
  return {
    add({ address: target, size }, wrapper, bind) {
      if (patchRoom(target, size) < JUMP_BYTES && !lengthen(target, size)) throw new Error("no room for a jump");
      const detour = free;
      free = free.add(DETOUR_BYTES);
      writer.reset(detour);
      writer.putJmpAddress(wrapper);
      const original = writer.pc;
      relocator.reset(target, writer);
      for (let moved = 0; moved < JUMP_BYTES; )
        if ((moved = relocator.readOne()) === 0) throw new Error("shorter than a jump");
      relocator.writeAll();
      if (!relocator.eoi) writer.putJmpAddress(relocator.input.next);
      writer.flush();
      const page = target.and(ptr(Process.pageSize - 1).not()).toString();
      if (!patchesByPage.has(page)) patchesByPage.set(page, []);
      patchesByPage.get(page).push({ target, detour, original, bind });
    },
    apply() {
      relocator.dispose();
      Memory.protect(detours, size, "r-x");
      // Each change of a page's protection has Frida look through the process's mappings.
      for (const patches of patchesByPage.values()) {
        patches.sort((a, b) => a.target.compare(b.target));
        const start = patches[0].target, end = patches.at(-1).target.add(JUMP_BYTES);
        Memory.patchCode(start, end.sub(start).toInt32(), code => {
          for (const { target, detour, original, bind } of patches) {
            bind(original);
            writer.reset(code.add(target.sub(start)), { pc: target });
            writer.putJmpAddress(detour);
            writer.flush();
          }
        });
      }
    },
  };
}

// For a library with no free memory near it. Frida's own patch is slower to make, and too long for
// most functions of NVIDIA's loader.
const farPatcher = {
  add({ address: target, size }, wrapper, bind) {
    // Frida would follow a jump and patch its destination, which other functions may share.
    const first = Instruction.parse(target);
    const opening = first.mnemonic === "endbr64" ? Instruction.parse(first.next) : first;
    if (patchRoom(target, size) < FRIDA_PATCH_BYTES || opening.mnemonic.endsWith("jmp"))
      throw new Error("no room for a long jump");
    // Frida may remember a hook in an unloaded library here, and would then patch nothing.
    // Reverting reads the code, so it could not be done when that library went.
    Interceptor.revert(target);
    bind(Interceptor.replaceFast(target, wrapper));
  },
  apply: () => Interceptor.flush(),
};
