// The files that a user drops or chooses, each as { name, open() → File }.

export const fromFile = (file) => ({ name: file.webkitRelativePath || file.name, open: () => file });

export async function fromDrop(dataTransfer) {
  const found = [...dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? fromEntry(entry) : fromFile(item.getAsFile());
    });
  return (await Promise.all(found)).flat();
}

async function fromEntry(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile) return [{ name, open: () => new Promise((...settle) => entry.file(...settle)) }];
  const reader = entry.createReader();
  const items = [];
  try {
    // A reader gives a hundred entries at a time.
    for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      items.push(await Promise.all(some.map(fromEntry)));
    }
  } catch (error) {
    items.push({ name, open: () => Promise.reject(error) });
  }
  return items.flat(2);
}

// Some of the names in a ZIP, from the index at its end. Only the preview uses them: the server unpacks it.
export async function namesInZip({ name, open }) {
  const tail = await (await open()).slice(-200_000).arrayBuffer();
  const view = new DataView(tail);
  const names = [];
  for (let at = 0; at + 46 < tail.byteLength; at++) {
    if (view.getUint32(at, true) !== 0x02014b50) continue;
    const inside = new TextDecoder().decode(tail.slice(at + 46, at + 46 + view.getUint16(at + 28, true)));
    if (!inside.endsWith("/")) names.push(`${name}/${inside}`);
  }
  return names;
}
