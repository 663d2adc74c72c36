// Looks up the symbols that a loaded library defines.

const PT_LOAD = 1, PT_DYNAMIC = 2;
const STT_OBJECT = 1, STT_FUNC = 2;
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
  return (name, type = STT_FUNC) => {
    for (const index of candidates(name)) {
      const symbol = tables.get(DT_SYMTAB).add(24 * index);
      const isWanted = (symbol.add(4).readU8() & 0xf) === type && symbol.add(6).readU16() !== 0;
      if (isWanted && tables.get(DT_STRTAB).add(symbol.readU32()).readCString() === name)
        return { address: bias.add(symbol.add(8).readPointer()), size: symbol.add(16).readU32() };
    }
    return null;
  };
}

function* allIndices(tables) {
  if (!tables.has(DT_GNU_HASH)) {
    for (let index = tables.get(DT_HASH).add(4).readU32(); index--; ) yield index;
    return;
  }
  const table = tables.get(DT_GNU_HASH), bucketCount = table.readU32(), firstSymbol = table.add(4).readU32();
  const buckets = table.add(16 + 8 * table.add(8).readU32());
  for (let bucket = 0; bucket < bucketCount; bucket++)
    for (let index = buckets.add(4 * bucket).readU32(); index >= firstSymbol && index !== 0; index++) {
      yield index;
      if (buckets.add(4 * (bucketCount + index - firstSymbol)).readU32() & 1) break;
    }
}

// The names in a library's symbol table. `exportFinder` tells which of them are its own functions.
function symbolNames(module) {
  const { tables } = dynamicTables(module.base);
  const nameOf = index => tables.get(DT_STRTAB).add(tables.get(DT_SYMTAB).add(24 * index).readU32());
  return [...allIndices(tables)].map(index => nameOf(index).readCString());
}
