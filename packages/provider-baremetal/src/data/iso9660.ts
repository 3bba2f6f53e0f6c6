// A CD image (ECMA-119, with Joliet's names) of a few files in one folder. npm has no writer that is kept up.

const SECTOR = 2_048;
const FIRST_DESCRIPTOR = 16;
/** Drives read ahead, and some fail at the end of a short image. */
const PADDING_SECTORS = 150;
/** 1 January 2000. The same files give the same bytes, since a BMC reads an image in pieces. */
const DATE = Buffer.from([100, 1, 1, 0, 0, 0, 0]);
const [SELF, PARENT] = [Buffer.of(0), Buffer.of(1)];

interface Naming {
  descriptorType: number;
  escape: string;
  encode(text: string): Buffer;
  folder(name: string): string;
  file(name: string): string;
}

const NAMINGS: Naming[] = [
  {
    descriptorType: 1,
    escape: "",
    encode: (text) => Buffer.from(text, "ascii"),
    folder: (name) => name.toUpperCase(),
    file: (name) => `${name.toUpperCase()}${name.includes(".") ? "" : "."};1`,
  },
  {
    descriptorType: 2,
    escape: "%/E",
    encode: (text) => Buffer.from(text, "utf16le").swap16(),
    folder: (name) => name,
    file: (name) => name,
  },
];

function number(value: number, bytes: 2 | 4, order: "LE" | "BE"): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer[`writeUInt${order}`](value, 0, bytes);
  return buffer;
}

const bothOrders = (value: number, bytes: 2 | 4) =>
  Buffer.concat([number(value, bytes, "LE"), number(value, bytes, "BE")]);
const even = (...parts: Buffer[]) => Buffer.concat([...parts, Buffer.alloc(Buffer.concat(parts).length % 2)]);

/** Of a folder, unless it has a size. */
function record(name: Buffer, sector: number, size?: number): Buffer {
  const flags = Buffer.of(size === undefined ? 2 : 0, 0, 0);
  const place = [bothOrders(sector, 4), bothOrders(size ?? SECTOR, 4)];
  const bytes = even(Buffer.alloc(2), ...place, DATE, flags, bothOrders(1, 2), Buffer.of(name.length), name);
  bytes[0] = bytes.length;
  return bytes;
}

const pathTable = (names: Buffer[], rootAt: number, order: "LE" | "BE") =>
  Buffer.concat(
    names.map((name, depth) =>
      even(Buffer.of(name.length, 0), number(rootAt + depth, 4, order), number(depth || 1, 2, order), name),
    ),
  );

const heading = (type: number) => Buffer.from([type, ...Buffer.from("CD001"), 1]);

function descriptor(naming: Naming, label: string, layout: { sectors: number; tablesAt: number; tableBytes: number }) {
  const bytes = Buffer.alloc(SECTOR);
  const blank = naming.encode(" ");
  const put = (offset: number, ...parts: Buffer[]) => Buffer.concat(parts).copy(bytes, offset);
  const { sectors, tablesAt, tableBytes } = layout;
  put(0, heading(naming.descriptorType));
  bytes.fill(blank, 8, 72).fill(blank, 190, 813);
  put(40, naming.encode(label));
  put(80, bothOrders(sectors, 4), Buffer.from(naming.escape));
  put(120, bothOrders(1, 2), bothOrders(1, 2), bothOrders(SECTOR, 2), bothOrders(tableBytes, 4));
  put(140, number(tablesAt, 4, "LE"), Buffer.alloc(4), number(tablesAt + 1, 4, "BE"));
  put(156, record(SELF, tablesAt + 2));
  for (const unknownDate of [813, 830, 847, 864]) bytes.fill("0", unknownDate, unknownDate + 16);
  put(881, Buffer.of(1));
  return bytes;
}

export function isoImage(label: string, folder: readonly string[], contents: ReadonlyMap<string, Buffer>): Buffer {
  // Each naming has two path tables, the root, and a sector for each level of the folder.
  const treeAt = (index: number) => FIRST_DESCRIPTOR + NAMINGS.length + 1 + index * (3 + folder.length);
  let end = treeAt(NAMINGS.length);
  const files = [...contents.keys()].toSorted().map((name) => {
    const [data, sector] = [contents.get(name)!, end];
    end += Math.ceil(data.length / SECTOR);
    return { name, data, sector };
  });
  const sectors = end + PADDING_SECTORS;
  const image = Buffer.alloc(sectors * SECTOR);
  const write = (sector: number, ...parts: Buffer[]) => Buffer.concat(parts).copy(image, sector * SECTOR);

  for (const { sector, data } of files) write(sector, data);
  write(FIRST_DESCRIPTOR + NAMINGS.length, heading(255));
  for (const [index, naming] of NAMINGS.entries()) {
    const [tablesAt, rootAt] = [treeAt(index), treeAt(index) + 2];
    const names = [SELF, ...folder.map((name) => naming.encode(naming.folder(name)))];
    const tableBytes = write(tablesAt, pathTable(names, rootAt, "LE"));
    write(tablesAt + 1, pathTable(names, rootAt, "BE"));
    write(FIRST_DESCRIPTOR + index, descriptor(naming, label, { sectors, tablesAt, tableBytes }));
    for (const depth of names.keys()) {
      const [at, child] = [rootAt + depth, names[depth + 1]];
      const entries = child
        ? [record(child, at + 1)]
        : files.map(({ name, data, sector }) => record(naming.encode(naming.file(name)), sector, data.length));
      write(at, record(SELF, at), record(PARENT, Math.max(at - 1, rootAt)), ...entries);
    }
  }
  return image;
}
