// The user's files, one load at a time. The service decodes them, so the page shows what a job would get.
import { complain, say } from "./dom.js";
import { call, persistently } from "./service.js";
import { newId, store } from "./storage.js";

const IMAGE_NAME = /\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[pgbn]m|avif|jp[2x]|j2[kc]|hei[cf])$/i;
let line = Promise.resolve();

export const isImage = (file) => file.type.startsWith("image/") || IMAGE_NAME.test(file.name);

/** Loads happen in the order that they were asked for, and a run waits for them. */
export const loaded = () => line;

export function inTurn(place, action) {
  return (line = line.then(async () => {
    say(place, "Reading…", true);
    try {
      say(place, await action(), true);
    } catch (error) {
      complain(place, error.message);
    }
  }));
}

// A copy, since the browser refuses to read a file again once it has changed on the disk.
export const copied = async (file) => new File([await file.arrayBuffer()], file.name);

/** Without `file`, the picture can be shown and not sent. */
export function keptImage(name, { url, size, sha256 }, file = null, id = newId()) {
  const image = { id, name, size, sha256 };
  store("files", { id: image.id, file, url });
  return image;
}

/** It waits for an API key, if the service wants one. */
export const post = (path, body) => persistently("page", () => call(path, { method: "POST", body }));

export async function decoded(file, name = file.name, id = newId()) {
  try {
    const copy = await copied(file);
    return keptImage(name, await post("v1/page/picture", copy), copy, id);
  } catch (error) {
    throw new Error(`${name} was not loaded. ${error.message}`);
  }
}
