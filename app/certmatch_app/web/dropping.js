// Which side each dropped file is for.
import { complain } from "./dom.js";
import { isImage, post } from "./files.js";
import { isRecord, loadFolder } from "./folder-loading.js";
import { loadImage, loadPoints } from "./loading.js";
import { form } from "./service.js";
import { KEYS, work } from "./work.js";

/** [path, file] of everything in a dropped folder. */
async function filesIn(folder, prefix = "") {
  const reader = folder.createReader(),
    found = [];
  for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    for (const entry of some) {
      if (entry.isDirectory) found.push(...(await filesIn(entry, `${prefix}${entry.name}/`)));
      else found.push([prefix + entry.name, await new Promise((resolve, reject) => entry.file(resolve, reject))]);
    }
  }
  return found;
}

/** How much of a keypoint file's name is an image's, as with right.points.json and right.jpg. */
function sharedName(file, imageName = "") {
  const stem = imageName.replace(/\.\w+$/, "").toLowerCase(),
    name = file.name.toLowerCase();
  return stem && name.startsWith(stem) && /^[._ -]/.test(name.slice(stem.length)) ? stem.length : 0;
}

const ending = (file) => file.name.split(".").at(-1).toLowerCase();

/** The sides whose images the file names, as a COCO file may both. If it names neither, `otherwise`. */
async function sidesOf(file, names, otherwise) {
  const options = { image_names: KEYS.map((key) => names[key]) },
    isNamed = await post("v1/page/named", form({ file, options })).catch(() => []); // reading it will say why
  return isNamed.includes(true) ? KEYS.filter((_, index) => isNamed[index]) : [otherwise];
}

/** Two images fill both sides in the order of their names, and more make a folder. Points follow their image's name. */
export async function loadDropped(key, { files, items = [] }) {
  const folders = [...items].map((item) => item.webkitGetAsEntry()).filter((entry) => entry?.isDirectory);
  const sorted = [...files].toSorted((one, other) => one.name.localeCompare(other.name)),
    images = sorted.filter(isImage),
    others = sorted.filter((file) => !isImage(file) && !isRecord(file));
  if (folders.length) {
    const found = folders.map((one) => filesIn(one, folders.length > 1 ? `${one.name}/` : ""));
    return Promise.all(found).then(
      (some) => loadFolder(some.flat(), folders.length > 1 ? null : folders[0].name),
      (error) => complain("folder", `The folder was not read. ${error.message}`),
    );
  }
  if (images.length > (work().folder ? 1 : 2)) return loadFolder(sorted.map((file) => [file.name, file]));

  const sideOf = (index) => (images.length > 1 ? KEYS[index] : key),
    names = { a: work().a.image?.name, b: work().b.image?.name };
  images.forEach((file, index) => (names[sideOf(index)] = file.name));
  const forB = (file) => sharedName(file, names.b) - sharedName(file, names.a),
    [first, second] = others.sort((one, other) => forB(one) - forB(other));
  if (others.length > 2) return complain(`${key}.points`, "Drop at most two keypoint files.");
  // One of the two may be an image of a kind that is not known here.
  if (second && images.length < 2 && forB(first) === forB(second) && ending(first) !== ending(second))
    return complain(`${key}.points`, `Which side are ${first.name} and ${second.name} for? Load them one at a time.`);

  for (const file of sorted.filter(isRecord)) loadPoints(key, file);
  images.forEach((file, index) => loadImage(sideOf(index), file));
  if (second) KEYS.forEach((side, index) => loadPoints(side, others[index]));
  else if (first && images.length > 1) {
    const sides = sidesOf(first, names, forB(first) ? KEYS[Number(forB(first) > 0)] : key);
    for (const side of KEYS)
      loadPoints(
        side,
        first,
        sides.then((some) => some.includes(side)),
      );
  } else if (first) loadPoints(key, first);
}
