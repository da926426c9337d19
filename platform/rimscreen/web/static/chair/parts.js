export const SIDES = { R: "right", L: "left" };

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function button(label, onclick, className = "") {
  return Object.assign(element("button", className, label), { type: "button", onclick });
}

// For a photograph that the server would not take, and of which this may be the only copy.
export function rescue(outbox, item) {
  const save = Object.assign(element("a", "button", "Save the file"), { href: addressOf(item), download: item.file.name });
  return [button("Try again", () => outbox.retry(item)), save, button("Discard", () => outbox.drop(item))];
}

export const addressOf = (item) => (item.address ??= URL.createObjectURL(item.file));
