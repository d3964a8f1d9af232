// Images and keypoint files. The service decodes and reads them, so the page shows what a job would get.
import { complain, say } from "./dom.js";
import { call, form } from "./service.js";
import { newId, recall, store } from "./storage.js";
import { change, changeSide, EMPTY_SIDE, KEYS, ownBox, work } from "./work.js";

const IMAGE_NAME = /\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[pgbn]m|avif|jp[2x]|j2[kc]|hei[cf])$/i;
let line = Promise.resolve();

/** Loads happen in the order that they were asked for, and a run waits for them. */
export const loaded = () => line;

function inTurn(place, action) {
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
const copied = async (file) => new File([await file.arrayBuffer()], file.name);

/** Without `file`, the picture can be shown and not sent. */
export function keptImage(name, { url, size }, file = null) {
  const image = { id: newId(), name, size };
  store("files", { id: image.id, file, url });
  return image;
}

async function decoded(file) {
  try {
    const copy = await copied(file);
    return keptImage(file.name, await call("v1/page/picture", { method: "POST", body: copy }), copy);
  } catch (error) {
    throw new Error(`${file.name} was not loaded. ${error.message}`);
  }
}

/** The changes to a side that reading `file` on `image` makes. A file with no clear reading is left waiting. */
async function reading(file, image) {
  const options = {
    size: image.size,
    sent_as: image.name,
    object: file.object,
    format: file.format,
    frame: file.frame,
  };
  try {
    const body = form({ file: (await recall("files", file.id)).file, options });
    const { objects, reading, keypoints, labels, box } = await call("v1/page/points", { method: "POST", body });
    if (!keypoints) return { waiting: { ...file, objects, refusal: null } };
    const read = { ...file, objects, reading, box, refusal: null, isEdited: false };
    return { points: keypoints, labels, ...(box && { box }), file: read, waiting: null, misfit: null };
  } catch (error) {
    return { waiting: { ...file, refusal: error.message } };
  }
}

async function read(key, file) {
  const { image } = work()[key],
    changes = image ? await reading(file, image) : { waiting: file };
  // From choosing a file until it is read is one step.
  const gesture = work()[key].file?.id === file.id && !work()[key].waiting ? null : `read ${file.id}`;
  changeSide(key, { ...(changes.points && { box: ownBox(work()[key]) }), ...changes }, gesture);
}

export const loadPoints = (key, file) =>
  inTurn(`${key}.points`, async () => {
    const id = newId();
    store("files", { id, file: await copied(file) });
    await read(key, { id, name: file.name, objects: [] });
  });

/** `settings` are the object, the format or the frame. */
export const readAgain = (key, settings) =>
  inTurn(`${key}.points`, () => {
    const { waiting, file } = work()[key];
    return read(key, { ...(waiting ?? file), ...settings });
  });

export const loadImage = (key, file) =>
  inTurn(`${key}.image`, async () => {
    const image = await decoded(file);
    const before = work()[key],
      changes = await fitted(before, image);
    changeSide(key, { image, ...changes });
    const isKept = before.points.length && !changes.points && !changes.misfit && before.image.name !== image.name;
    return isKept ? `The points of ${before.image.name} were kept. Clear them if this is another picture.` : "";
  });

/** What becomes of a side's points on another image. They are kept, and a run is barred if they do not fit it. */
async function fitted(side, image) {
  const waited = side.waiting && (await reading(side.waiting, image));
  if (waited?.points) return { box: null, ...waited };
  const placedOn = side.misfit?.placedOn ?? side.image?.size,
    isSameSize = String(placedOn) === String(image.size);
  const box = isSameSize || side.points.length ? side.box : null;
  if (!side.points.length) return { ...waited, box };
  const again =
    side.file &&
    (await reading({ ...side.file, object: side.file.objects.length > 1 ? side.file.object : null }, image));
  if (again?.points && !side.file.isEdited && (isSameSize || again.file.reading.frame !== "pixels")) {
    return { box: isSameSize ? ownBox(side) : null, ...again };
  }
  const cause = again?.waiting
    ? `${side.file.name} does not fit this image. ${again.waiting.refusal ?? "Choose one of its objects."}`
    : !isSameSize && `These points were placed on a ${placedOn.join(" × ")} image.`;
  const choice = again?.waiting && !again.waiting.refusal && again;
  const file = again?.points ? { ...side.file, reading: again.file.reading } : side.file; // with its warnings for this image
  return { ...waited, ...choice, file, misfit: cause ? { cause, placedOn } : null };
}

/** Two images, or two keypoint files, fill both sides in the order of their names. */
export function loadDropped(key, files) {
  const sorted = files.toSorted((one, other) => one.name.localeCompare(other.name));
  const images = sorted.filter((file) => file.type.startsWith("image/") || IMAGE_NAME.test(file.name));
  const groups = [
    [loadImage, images],
    [loadPoints, sorted.filter((file) => !images.includes(file))],
  ];
  if (groups.some(([, group]) => group.length > 2))
    return complain(`${key}.image`, "Drop at most two images and two keypoint files.");
  for (const [load, group] of groups) group.forEach((file, index) => load(group.length > 1 ? KEYS[index] : key, file));
}

export const loadExample = () =>
  inTurn("page", async () => {
    const side = async (name) => {
      const file = new File([await call(`web/example/${name}.jpg`, { as: "blob" })], `${name}.jpg`);
      return { ...EMPTY_SIDE, image: await decoded(file), points: await call(`web/example/${name}.json`) };
    };
    change({ a: await side("left"), b: await side("right") });
  });
