// An image or a keypoint file, onto one side.
import { decoded, inTurn, post } from "./files.js";
import { addImage, addLabelFile, addRecord, addSide, isRecord, kept, onRecord, replacePoints } from "./folder-loading.js";
import { namesOf } from "./labels.js";
import { call, form } from "./service.js";
import { recall } from "./storage.js";
import { change, changeSide, EMPTY_SIDE, KEYS, NO_POINTS, objectOn, ownBox, UNDO, work } from "./work.js";

const refusals = { a: null, b: null }; // of each side's latest image

/** Gives the sides whose image has been refused since. What waited for it must not go on with the one before. */
export function watchRefusals() {
  const before = { ...refusals };
  return () => KEYS.filter((key) => refusals[key] && refusals[key] !== before[key]);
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
    const { objects, reading, keypoints, labels, box, estimates, category } = await post("v1/page/points", body);
    if (!keypoints) return { waiting: { ...file, objects, refusal: null } };
    const read = {
      ...file,
      objects,
      reading,
      box,
      category,
      names: namesOf({ points: keypoints, labels }),
      refusal: null,
      isEdited: false,
    };
    return {
      ...NO_POINTS,
      points: keypoints,
      labels,
      estimates: estimates ?? (await onRecord({ image, points: keypoints, labels })),
      ...(box && { box }),
      file: read,
    };
  } catch (error) {
    return { waiting: { ...file, refusal: error.message } };
  }
}

/** What the user did by hand, and these changes would drop. */
function lossIn(side, changes) {
  const lost = [
    changes.points && side.isEdited && "your edits",
    ownBox(side) && changes.box !== undefined && String(changes.box) !== String(side.box) && "the box that you drew",
  ].filter(Boolean);
  return lost.length ? `This dropped ${lost.join(" and ")}. ${UNDO}` : null;
}

/** The box that the user drew, unless it was for another object than these points'. */
function boxFor(side, { points, file }) {
  const box = ownBox(side),
    isInside = (point) => point?.every((value, axis) => value >= box[axis] && value <= box[axis + 2]);
  return box && (side.file?.id === file.id ? side.file.object === file.object : points.some(isInside)) ? box : null;
}

async function read(key, file) {
  const { image } = work()[key],
    found = image ? await reading(file, image) : { waiting: file },
    side = work()[key];
  const misfit = side.misfit?.mayStay && side.file?.id === file.id ? side.misfit : null;
  const changes = found.points ? { box: boxFor(side, found), ...found, misfit } : found,
    notice = lossIn(side, changes);
  // From choosing a file until it is read is one step.
  const gesture = side.file?.id === file.id && !side.waiting ? null : `read ${file.id}`;
  if (found.points && objectOn(side)) await replacePoints(key, { ...side, ...changes, notice }, gesture);
  else changeSide(key, { ...changes, notice }, gesture);
}

/** A record of estimates waits for the file that it is about, and so is loaded first. */
export function loadPoints(key, file, isForThisSide = true) {
  const refused = watchRefusals();
  return inTurn(`${key}.points`, async () => {
    if (!(await isForThisSide)) return;
    if (refused().includes(key)) throw new Error(`${file.name} was not loaded, since its image was not.`);
    const own = { ...(await kept(file)), objects: [] };
    if (isRecord(file)) await addRecord(own);
    else if (!(work().folder && (await addLabelFile(key, own)))) await read(key, own);
  });
}

/** `settings` are the object, the format or the frame. */
export const readAgain = (key, settings) =>
  inTurn(`${key}.points`, () => {
    const { waiting, file } = work()[key];
    return read(key, { ...(waiting ?? file), ...settings });
  });

/** The user says that the points of another photo belong on this one. */
export const keepPoints = (key) =>
  inTurn(`${key}.points`, () =>
    work().folder ? addSide(key, { ...work()[key], misfit: null }) : changeSide(key, { misfit: null }),
  );

export const loadImage = (key, file) =>
  inTurn(`${key}.image`, async () => {
    refusals[key] = null;
    const image = await decoded(file).catch((error) => Promise.reject((refusals[key] = error)));
    if (work().folder) return addImage(key, image);
    const before = work()[key],
      changes = await fitted(before, image);
    const isRenamed =
      before.points.length && !before.misfit && !changes.points && !changes.misfit && before.image.name !== image.name;
    const notice = isRenamed
      ? `These are the points of ${before.image.name}, which is the same picture.`
      : before.image && lossIn(before, changes);
    changeSide(key, { image, key: null, ...changes, notice });
  });

/**
 * What becomes of a side's points on another image. A file that has this image's own gives those. Others stay, but
 * on another picture they bar a run, until the user keeps them or replaces them.
 */
async function fitted(side, image) {
  const cleared = { ...NO_POINTS, box: null },
    { file, waiting } = side;
  const waited = waiting && (await reading(side.image ? { ...waiting, object: null } : waiting, image));
  if (waited?.points) return { box: null, ...waited };
  if (!side.points.length || (side.estimates && !file))
    return { ...cleared, ...(image.sha256 === side.image?.sha256 && { box: side.box }), ...waited };

  const fresh = file && (await reading({ ...file, object: null }, image)),
    numbers = (objects) => String(objects.map((one) => one.number));
  if (fresh && !fresh.waiting?.refusal && numbers((fresh.file ?? fresh.waiting).objects) !== numbers(file.objects))
    return { ...cleared, ...fresh };
  const again = fresh?.waiting && !fresh.waiting.refusal ? await reading(file, image) : fresh;
  const { placedOn = side.image.size, name = side.image.name, sha256 } = side.misfit ?? side.image,
    isSameSize = String(placedOn) === String(image.size);
  // A file in shares of the image has points for any size.
  const scaled = !isSameSize && again?.points && !file.isEdited && again.file.reading.frame !== "pixels" && again;
  const doubt = sha256 !== image.sha256 && `These are the points of ${name === image.name ? "another " : ""}${name}.`,
    cause = again?.waiting
      ? `${file.name} does not fit this image. ${again.waiting.refusal} These are the points of ${name}.`
      : !isSameSize && !scaled && `These points were placed on a ${placedOn.join(" × ")} image.`;
  const warned = again?.points ? { ...file, reading: again.file.reading } : file, // for this image
    changes = scaled ? { box: null, ...scaled } : { ...waited, box: side.box, file: warned };
  const origin = { placedOn: scaled ? image.size : placedOn, name, sha256, box: changes.box };
  return { ...changes, misfit: cause || doubt ? { ...origin, cause: cause || doubt, mayStay: !cause } : null };
}

export const loadExample = () =>
  inTurn("page", async () => {
    const side = async (name) => {
      const file = new File([await call(`web/example/${name}.jpg`, { as: "blob" })], `${name}.jpg`);
      return { ...EMPTY_SIDE, image: await decoded(file), points: await call(`web/example/${name}.json`) };
    };
    change({ a: await side("left"), b: await side("right") });
  });
