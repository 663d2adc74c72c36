// Looks up the symbols that a loaded library defines.

const PT_LOAD = 1, PT_DYNAMIC = 2;
const STT_OBJECT = 1, STT_FUNC = 2;
const DT_STRTAB = 5, DT_SYMTAB = 6, DT_HASH = 4, DT_GNU_HASH = 0x6ffffef5;
const WANTED_TAGS = [DT_STRTAB, DT_SYMTAB, DT_HASH, DT_GNU_HASH];

// A program may load hundreds of libraries, and an array is much quicker to read than a pointer.
const wordsAt = (address, count) => new Uint32Array(ArrayBuffer.wrap(address, 4 * count));

function dynamicTables(base) {
  const tables = new Map(), headers = base.add(base.add(32).readU64());
  const words = wordsAt(headers, 14 * base.add(56).readU16());
  const addressAt = word => headers.add(4 * word + 16).readPointer();
  let bias = null;
  for (let word = 0; word < words.length; word += 14) {
    if (words[word] === PT_LOAD) bias ??= base.sub(addressAt(word).and(ptr(0xfff).not()));
    if (words[word] !== PT_DYNAMIC) continue;
    const section = bias.add(addressAt(word)), entries = wordsAt(section, words[word + 10] >>> 2);
    for (let at = 0; entries[at]; at += 4) {
      if (!WANTED_TAGS.includes(entries[at])) continue;
      const value = section.add(4 * at + 8).readPointer();
      tables.set(entries[at], value.compare(base) < 0 ? bias.add(value) : value);
    }
  }
  return { tables, bias };
}

const gnuHashes = new Map(); // each library is asked for the same names

function gnuHash(name) {
  if (!gnuHashes.has(name))
    gnuHashes.set(name, [...name].reduce((hash, letter) => (hash * 33 + letter.charCodeAt(0)) >>> 0, 5381));
  return gnuHashes.get(name);
}

// The first symbol that is hashed, each bucket's first symbol, and each symbol's link by its index.
function gnuTable(table) {
  const [bucketCount, firstSymbol, filterWords] = wordsAt(table, 3), start = table.add(16 + 8 * filterWords);
  const links = start.add(4 * (bucketCount - firstSymbol));
  return { firstSymbol, buckets: wordsAt(start, bucketCount), link: index => links.add(4 * index).readU32() };
}

function gnuCandidates({ firstSymbol, buckets, link }, name) {
  const hash = gnuHash(name), found = [];
  for (let index = buckets[hash % buckets.length]; index >= firstSymbol && index !== 0; index++) {
    const word = link(index);
    if ((word | 1) === (hash | 1)) found.push(index);
    if (word & 1) break;
  }
  return found;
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
  const gnu = tables.has(DT_GNU_HASH) && gnuTable(tables.get(DT_GNU_HASH));
  const candidates = name =>
    gnu ? gnuCandidates(gnu, name) : tables.has(DT_HASH) ? sysvCandidates(tables.get(DT_HASH), name) : [];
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
  const { firstSymbol, buckets, link } = gnuTable(tables.get(DT_GNU_HASH));
  for (let index of buckets)
    for (; index >= firstSymbol && index !== 0; index++) {
      yield index;
      if (link(index) & 1) break;
    }
}

// The names in a library's symbol table. `exportFinder` tells which of them are its own functions.
function symbolNames(module) {
  const { tables } = dynamicTables(module.base);
  const nameOf = index => tables.get(DT_STRTAB).add(tables.get(DT_SYMTAB).add(24 * index).readU32());
  return [...allIndices(tables)].map(index => nameOf(index).readCString());
}
