// What outlives a reload, in the browser's IndexedDB: each tab's work, its jobs, and the files of both.
import { say } from "./dom.js";

const memory = { works: new Map(), jobs: new Map(), files: new Map() };

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });
const database = (async () => {
  const opening = indexedDB.open("certmatch", 1);
  opening.onupgradeneeded = () =>
    Object.keys(memory).forEach((name) => opening.result.createObjectStore(name, { keyPath: "id" }));
  return settled(opening);
})().catch(() => null);

async function reading(storeName, ask) {
  try {
    return await settled(ask((await database).transaction(storeName).objectStore(storeName)));
  } catch {
    return undefined;
  }
}

export const newId = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16)).join("");

/** Only what this page has stored or recalled. */
export const held = (storeName, id) => memory[storeName].get(id);

export async function store(storeName, record) {
  memory[storeName].set(record.id, record);
  try {
    const transaction = (await database).transaction(storeName, "readwrite");
    transaction.objectStore(storeName).put({ ...record, savedAt: Date.now() });
    transaction.commit(); // at once, since a reload may follow
    await settled(transaction);
  } catch {
    say("page", "This browser cannot keep your work, so a reload would lose it. Save the points and the result.");
  }
}

export async function recall(storeName, id) {
  const record = held(storeName, id) ?? (await reading(storeName, (records) => records.get(id)));
  if (record && !held(storeName, id)) memory[storeName].set(id, record);
  return held(storeName, id);
}

export async function newestFirst(storeName) {
  return ((await reading(storeName, (records) => records.getAll())) ?? []).sort((one, other) => other.savedAt - one.savedAt);
}

export async function forget(storeName, id) {
  await settled((await database).transaction(storeName, "readwrite").objectStore(storeName).delete(id));
}
