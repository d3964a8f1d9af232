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
  if (others.length > 2) return complain(`${key}.points`, "Drop at most two keypoint files.");

  for (const file of sorted.filter(isRecord)) loadPoints(key, file);
  const names = { a: work().a.image?.name, b: work().b.image?.name };
  images.forEach((file, index) => {
    const side = images.length > 1 ? KEYS[index] : key;
    names[side] = file.name;
    loadImage(side, file);
  });
  const forB = (file) => sharedName(file, names.b) - sharedName(file, names.a);
  if (others.length > 1)
    others.sort((one, other) => forB(one) - forB(other)).forEach((file, index) => loadPoints(KEYS[index], file));
  else if (others.length && images.length > 1) {
    const [file] = others,
      sides = sidesOf(file, names, forB(file) ? KEYS[Number(forB(file) > 0)] : key);
    for (const side of KEYS)
      loadPoints(
        side,
        file,
        sides.then((some) => some.includes(side)),
      );
  } else if (others.length) loadPoints(key, others[0]);
}
