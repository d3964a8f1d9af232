// Images and keypoint files. The service decodes and reads them, so the page shows what a job would get.
import { complain, say } from "./dom.js";
import { asA } from "./estimates.js";
import { call, form, persistently } from "./service.js";
import { newId, recall, store } from "./storage.js";
import { change, changeSide, EMPTY_SIDE, NO_POINTS, ownBox, work } from "./work.js";

const IMAGE_NAME = /\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[pgbn]m|avif|jp[2x]|j2[kc]|hei[cf])$/i;
const UNDO = "Undo brings back what was there.";
let line = Promise.resolve();

export const isImage = (file) => file.type.startsWith("image/") || IMAGE_NAME.test(file.name);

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
export function keptImage(name, { url, size, sha256 }, file = null, id = newId()) {
  const image = { id, name, size, sha256 };
  store("files", { id: image.id, file, url });
  return image;
}

/** It waits for an API key, if the service wants one. */
const post = (path, body) => persistently("page", () => call(path, { method: "POST", body }));

async function decoded(file, name = file.name, id = newId()) {
  try {
    const copy = await copied(file);
    return keptImage(name, await post("v1/page/picture", copy), copy, id);
  } catch (error) {
    throw new Error(`${name} was not loaded. ${error.message}`);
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
    const { objects, reading, keypoints, labels, box, estimates } = await post("v1/page/points", body);
    if (!keypoints) return { waiting: { ...file, objects, refusal: null } };
    const read = { ...file, objects, reading, box, refusal: null, isEdited: false };
    return { ...NO_POINTS, points: keypoints, labels, estimates, ...(box && { box }), file: read };
  } catch (error) {
    return { waiting: { ...file, refusal: error.message } };
  }
}

const hasEdits = (side) => Boolean(side.file?.isEdited || side.estimates?.includes(null));

/** What the user did by hand, and these changes would drop. */
function lossIn(side, changes) {
  const lost = [
    changes.points && hasEdits(side) && "your edits",
    ownBox(side) && changes.box !== undefined && String(changes.box) !== String(side.box) && "the box that you drew",
  ].filter(Boolean);
  return lost.length ? `This dropped ${lost.join(" and ")}. ${UNDO}` : null;
}

const onSide = (key, changes) => (key === "a" && changes.estimates ? asA(changes) : changes);

async function read(key, file) {
  const { image } = work()[key],
    found = image ? await reading(file, image) : { waiting: file },
    side = work()[key];
  const changes = found.points ? { box: ownBox(side), ...found } : found;
  // From choosing a file until it is read is one step.
  const gesture = side.file?.id === file.id && !side.waiting ? null : `read ${file.id}`;
  changeSide(key, { ...onSide(key, changes), notice: lossIn(side, changes) }, gesture);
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
    const { name } = before.misfit ?? before.image ?? {},
      isKept = before.points.length && !changes.points && !changes.misfit && name !== image.name;
    const kept = isKept && `These are the points of ${name}. Clear them if this is another picture.`;
    const notice = [kept, before.image && lossIn(before, changes)].filter(Boolean).join(" ") || null;
    changeSide(key, { image, ...onSide(key, changes), notice });
  });

/**
 * What becomes of a side's points on another image. A file that has this image's own gives those. Others are kept, and
 * a run is barred if they do not fit it.
 */
async function fitted(side, image) {
  const cleared = { ...NO_POINTS, box: null },
    { file, waiting } = side;
  const waited = waiting && (await reading(side.image ? { ...waiting, object: null } : waiting, image));
  if (waited?.points) return { box: null, ...waited };
  if (!side.points.length || side.estimates) return { ...cleared, ...waited };

  const fresh = file && (await reading({ ...file, object: null }, image)),
    numbers = (objects) => String(objects.map((one) => one.number));
  if (fresh && !fresh.waiting?.refusal && numbers((fresh.file ?? fresh.waiting).objects) !== numbers(file.objects))
    return { ...cleared, ...fresh };
  const again = fresh?.waiting && !fresh.waiting.refusal ? await reading(file, image) : fresh;
  const { placedOn = side.image.size, name = side.image.name } = side.misfit ?? {},
    isSameSize = String(placedOn) === String(image.size);
  if (again?.points && !file.isEdited && (isSameSize || again.file.reading.frame !== "pixels")) return { box: null, ...again };
  const cause = again?.waiting
    ? `${file.name} does not fit this image. ${again.waiting.refusal} These are the points of ${name}.`
    : !isSameSize && `These points were placed on a ${placedOn.join(" × ")} image.`;
  return {
    ...waited,
    box: cause || name === image.name ? side.box : null,
    file: again?.points ? { ...file, reading: again.file.reading } : file, // with its warnings for this image
    misfit: cause ? { cause, placedOn, name } : null,
  };
}

/** `files` are [path, file]. Each is decoded only when it is shown. */
export const loadFolder = (files) =>
  inTurn("folder", async () => {
    const wanted = files
      .filter(([path, file]) => isImage(file) && !/(^|\/)\./.test(path))
      .sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }));
    if (!wanted.length) throw new Error("The folder holds no images.");
    const folder = wanted.map(([name]) => ({ id: newId(), name, side: null })),
      hadLabels = work().folder.some((entry) => entry.side?.points.length);
    for (const [index, { id }] of folder.entries()) await store("files", { id, file: await copied(wanted[index][1]) });
    const gesture = `folder ${folder[0].id}`;
    change({ folder }, gesture);
    await show(folder[0], gesture);
    return hadLabels ? `This closed the earlier folder. ${UNDO}` : "";
  });

async function show({ id, name, side }, gesture) {
  try {
    side ??= { ...EMPTY_SIDE, image: await decoded((await recall("files", id)).file, name, id) };
  } catch (error) {
    change({ folder: work().folder.filter((entry) => entry.id !== id) }, gesture);
    throw new Error(`${error.message} It was left out of the folder.`);
  }
  change({ b: side, jobId: null }, gesture);
}

export const showFromFolder = (entry) => inTurn("folder", () => show(entry));

export const loadExample = () =>
  inTurn("page", async () => {
    const side = async (name) => {
      const file = new File([await call(`web/example/${name}.jpg`, { as: "blob" })], `${name}.jpg`);
      return { ...EMPTY_SIDE, image: await decoded(file), points: await call(`web/example/${name}.json`) };
    };
    change({ a: await side("left"), b: await side("right") });
  });
