// Images and label files join the folder's label set. Nothing that is loaded takes anything out of it.
import { say } from "./dom.js";
import { copied, decoded, inTurn, isImage, post } from "./files.js";
import { asImage, asObject, asPicture, ask, asSide, namesOf, objectIn } from "./labels.js";
import { inPageWords } from "./service.js";
import { newId, recall, store } from "./storage.js";
import { amend, change, EMPTY_SIDE, leaving, objectOn, work } from "./work.js";

const LABEL_FILE = /\.(json|csv|tps|xml|pts|estimates)$/i;
const AT_ONCE = 3;

export const isRecord = (file) => file.name.endsWith(".estimates");

export async function kept(file, name = file.name) {
  const id = newId();
  await store("files", { id, file: await copied(file) });
  return { id, name };
}

async function asUpload({ id, name, format, frame, category, image }) {
  const reader = new FileReader();
  reader.readAsDataURL((await recall("files", id)).file);
  await new Promise((resolve) => (reader.onloadend = resolve));
  return { name, format, frame, category, image: image && asImage(image), content: reader.result };
}

/** The service's answer, with the new `folder`. It is asked again if the labels have changed meanwhile. */
async function added({ images = [], sides = [], files = [] }, prepared = (labels) => labels) {
  const uploads = await Promise.all([...files, ...work().records].map(asUpload));
  for (;;) {
    const { folder } = work();
    const answer = await ask("add", {
      labels: prepared(folder?.labels),
      images: images.map(asImage),
      sides,
      files: uploads,
    });
    if (folder?.labels === work().folder?.labels)
      return {
        ...answer,
        notes: answer.notes.map(inPageWords),
        folder: { id: newId(), ...work().folder, labels: answer.labels },
      };
  }
}

/** Under the names that its file gave, so that the file's other objects fit it. */
function asAdded(side) {
  const read = side.file?.names ?? namesOf(side);
  return {
    names: [...read, ...namesOf(side).slice(read.length)],
    object: asObject(side),
    added: side.points.length - read.length,
  };
}

/** A record waits for the file that it is about, which may also have come before it. */
export async function addRecord(file) {
  amend({ records: [...work().records, file] });
  if (work().folder) change({ folder: (await added({})).folder });
}

/** Which of a side's points the waiting records know as estimates. */
export async function onRecord(side) {
  if (!work().records.length) return null;
  const { labels, keys } = await added({ sides: [asAdded(side)] }, () => undefined),
    { estimates } = asSide(objectIn({ labels }, keys[0]), labels.names);
  return estimates.some(Boolean) ? estimates : null;
}

/** After a deletion, which may have been that of a stray landmark's last point. */
export const dropStrays = () => inTurn("folder", async () => work().folder && amend({ folder: (await added({})).folder }));

async function show(side, key, gesture) {
  const image = asPicture(objectIn(work().folder, key).image),
    { file, url } = await recall("files", image.id);
  const seen = url ? image : await decoded(file, image.name, image.id);
  if (!image.size) amend({ folder: (await added({ images: [seen] })).folder });
  change({ [side]: { ...EMPTY_SIDE, key, notice: leaving(work()[side]) }, jobId: null }, gesture);
}

export const showObject = (side, key) => inTurn("folder", () => show(side, key));

/** Only a file that is refused is left out. After any other fault, it is tried again when it is shown. */
async function measured(files, refusals) {
  const images = [],
    waiting = [...files.entries()];
  async function measureNext() {
    for (let next; (next = waiting.shift());) {
      const [index, [name, file]] = next,
        image = await kept(file, name);
      try {
        images[index] = { ...image, ...(await post("v1/page/size", (await recall("files", image.id)).file)) };
      } catch (error) {
        if (error.status >= 500) images[index] = image;
        else refusals.push(`${name} was not loaded. ${error.message}`);
      }
      say("folder", `Reading ${files.length - waiting.length} of ${files.length}…`, true);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, measureNext));
  return images.filter(Boolean);
}

/** `files` are [path, file] within the folder `top`. The template on a joins them, with the file that its points came in. */
export const loadFolder = (files, top = null) =>
  inTurn("folder", async () => {
    const wanted = files
      .filter(([path]) => !/(^|\/)\./.test(path))
      .sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }));
    const refusals = [],
      images = await measured(
        wanted.filter(([, file]) => isImage(file)),
        refusals,
      );
    if (!images.length) throw new Error(refusals[0] ?? "The folder holds no images.");
    const { a, b } = work(),
      isNew = (side) => side.image && !side.misfit && !objectOn(side);
    const sides = [a, ...(images.some((one) => one.sha256 === b.image?.sha256) && b.points.length ? [b] : [])].filter(isNew);
    const found = wanted
      .filter(([path]) => LABEL_FILE.test(path))
      .sort(([, one], [, other]) => other.lastModified - one.lastModified);
    const labelFiles = [
      ...[a, b]
        .filter((side) => (side.file ?? side.waiting) && !objectOn(side))
        .map((side) => ({ ...(side.file ?? side.waiting), image: side.image })),
      ...(await Promise.all(found.map(([path, file]) => kept(file, path)))),
    ];
    const { folder, keys, notes, unused, unread } = await added({
      images: images.map((one) => ({ ...one, path: top && `${top}/${one.name}` })),
      sides: sides.map(asAdded),
      files: labelFiles,
    });
    const gesture = `folder ${images[0].id}`;
    const keyed = (side) => (sides.includes(side) ? { ...side, key: keys[images.length + sides.indexOf(side)] } : side),
      renamed = new Map(a.file?.names?.map((name, index) => [name ?? index, a.labels?.[index] ?? null]));
    const names = folder.labels.names.map((name, index) => (sides[0] === a && renamed.get(name ?? index)) || name);
    change({ folder: { ...folder, labels: { ...folder.labels, names } }, records: [], a: keyed(a), b: keyed(b) }, gesture);
    const template =
      !work().a.image &&
      folder.labels.objects.find(
        (one) => one.image.location && one.points.some((point) => point.at && point.state === "label"),
      );
    if (template) await show("a", template.key, gesture);
    await show("b", keys[0], gesture);
    const read = found.map(([path]) => path).filter((path) => ![...unused, ...unread].includes(path));
    const passedOver = found.map(([path]) => path).filter((path) => unused.includes(path));
    return [
      read.length > 0 && `Read ${read.slice(0, 3).join(", ")}${read.length > 3 ? ` and ${read.length - 3} more` : ""}.`,
      passedOver.length > 0 && `${passedOver.slice(0, 3).join(", ")} names none of these images.`,
      ...refusals.slice(0, 3),
      refusals.length > 3 && `Nor were ${refusals.length - 3} more.`,
      ...notes.slice(0, 5),
    ]
      .filter(Boolean)
      .join(" ");
  });

/** On b it is one more to label, and on a one more template. */
export async function addImage(side, image) {
  const { folder, keys, notes } = await added(
    side === "b" ? { images: [image] } : { sides: [asAdded({ ...EMPTY_SIDE, image })] },
  );
  change({ folder, [side]: { ...EMPTY_SIDE, key: keys[0], notice: leaving(work()[side]) }, jobId: null });
  say("folder", notes.join(" "), true);
}

/** A side with points, which was left out when the folder was opened. */
export async function addSide(key, side) {
  const { folder, keys, notes } = await added({ sides: [asAdded(side)] });
  if (!keys[0]) throw new Error(notes.join(" "));
  change({ folder, [key]: { ...side, key: keys[0] } });
}

/** False if the file names none of the folder's images. */
export async function addLabelFile(side, file) {
  const { folder, notes, unused, unread } = await added({ files: [{ ...file, image: work()[side].image }] });
  if ([...unused, ...unread].includes(file.name)) {
    say("folder", notes.join(" "));
    return false;
  }
  change({ folder, records: [], [side]: { ...work()[side], waiting: null, file: null, readInto: file.name } });
  say("folder", notes.join(" "), true);
  return true;
}

/** The side's points, from a file of its own, take the place of its object's. */
export async function replacePoints(key, side, gesture) {
  const emptied = (labels) => ({
    ...labels,
    objects: labels.objects.map((one) => (one.key === side.key ? { ...one, points: [], box: side.box } : one)),
  });
  const { names, object } = asAdded(side),
    { folder, keys, notes } = await added({ sides: [{ names, object: { ...object, key: side.key } }] }, emptied);
  if (!keys[0]) throw new Error(notes.join(" "));
  change({ folder, [key]: side }, gesture);
}
