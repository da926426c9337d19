// Photographs on their way. Each is kept in the browser, with its visit and eye, until the server has it:
// a phone's camera keeps no other copy.

import { call, pause } from "../api.js";

const MILLISECONDS_BETWEEN_TRIES = 2000;
const SLOWEST_BYTES_A_SECOND = 10_000;

const opened = new Promise((resolve, reject) => {
  const request = indexedDB.open("rimscreen-chair");
  request.onupgradeneeded = () => request.result.createObjectStore("outbox", { keyPath: "key" });
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function stored(method, value) {
  const transaction = (await opened).transaction("outbox", "readwrite");
  const request = transaction.objectStore("outbox")[method](value);
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export class Outbox {
  items = []; // { key, visit, eye, file, at }; and once tried, `stalled` or `refused`, which say why
  #sending = false;

  // `sent` is awaited with an item and its line on the receipt.
  constructor(api, { changed, sent }) {
    Object.assign(this, { api, changed, sent });
    addEventListener("beforeunload", (event) => this.items.some((one) => !one.kept) && event.preventDefault());
  }

  async resume() {
    const left = await stored("getAll").catch(() => []);
    this.items.unshift(...left.filter((one) => !this.items.some(({ key }) => key === one.key)).sort((a, b) => a.at - b.at));
    this.#send();
  }

  async add(visit, eye, file) {
    const item = { key: `${eye}-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`, visit, eye, file, at: Date.now() };
    this.items.push(item);
    this.changed(item);
    // Its bytes, since the file may be on a card that is then taken out.
    item.ready = file.arrayBuffer().then(async (bytes) => {
      item.file = new File([bytes], file.name, { type: file.type });
      const { key, at } = item;
      item.kept = await stored("put", { key, visit, eye, file: item.file, at, kept: true }).then(() => true, () => false);
    }, () => (item.refused = "The file cannot be opened."));
    this.#send();
  }

  async drop(item) {
    await stored("delete", item.key).catch(() => {});
    this.items = this.items.filter((one) => one !== item);
    this.changed();
  }

  retry(item) {
    item.refused = null;
    this.changed();
    this.#send();
  }

  waiting(visit) {
    return this.items.filter((one) => one.visit === visit && !one.refused);
  }

  async #send() {
    if (this.#sending) return;
    this.#sending = true;
    for (let item; (item = this.items.find((one) => !one.refused)); this.changed()) {
      await item.ready;
      if (item.refused) continue;
      const { key, visit, eye, file } = item;
      try {
        const headers = { "File-Name": encodeURIComponent(file.name), "Idempotency-Key": key };
        const seconds = 30 + Math.ceil(file.size / SLOWEST_BYTES_A_SECOND);
        await this.sent(item, await call("POST", `${this.api}/${visit}/slots/${eye}`, { body: file, headers, seconds }));
        await this.drop(item);
      } catch (error) {
        if (error.status >= 400 && error.status < 500 && error.status !== 401) {
          item.refused = error.message;
          if (error.code === "in_other_slot") await stored("delete", key).catch(() => {});
        } else {
          item.stalled = error.message;
          this.items = [...this.items.filter((one) => one !== item), item]; // so that it holds up no other
          this.changed();
          await pause(MILLISECONDS_BETWEEN_TRIES);
        }
      }
    }
    this.#sending = false;
  }
}
