// A folder of images, each of which is b in turn, and the one file of all their labels.
import { $, counted, reported } from "./dom.js";
import { asB, isChecked, isSameObject, isSamePhoto, needsReview } from "./estimates.js";
import { isRunning, run } from "./jobs.js";
import { otherSlots, slotsOn } from "./landmarks.js";
import { loaded, showFromFolder } from "./loading.js";
import { selectPoint } from "./pairs.js";
import { download } from "./saving.js";
import { call } from "./service.js";
import { change, changeSide, givenPoints, onChange, placeInFolder, work } from "./work.js";

let isStepping = false;

/** An image with no points yet gets them at once. One that cannot be read leaves the folder. */
async function step(direction) {
  const { folder } = work(),
    entry = folder[Math.max(placeInFolder(work()) + direction, 0)];
  if (isStepping || !entry) return;
  isStepping = true;
  selectPoint(null);
  await showFromFolder(entry);
  isStepping = false;
  const { a, b } = work();
  if (b.image?.id === entry.id && !b.points.length && givenPoints(a)) run();
}

const isByHand = (side) => isChecked(side) || Boolean(side.estimates?.includes(null));

/** In the order of `kind`'s points. If a `later` photo has the same name, this one's gets a folder in front. */
function labelled(side, kind, later) {
  const estimate = side.estimates?.find((one) => one?.tolerance);
  const landmarks = slotsOn(side, kind).map((slot) => ({
    at: side.points[slot] ?? null,
    estimated_confidence: side.estimates?.[slot]?.confidence ?? null,
    error_radius: side.estimates?.[slot]?.radius ?? null,
    needs_review: needsReview(side, slot),
  }));
  const { name, size, sha256 } = side.image,
    namesakes = later.filter((other) => other.image.name === name && !isSamePhoto(side, other)).length;
  const tolerance = isByHand(side) ? null : (estimate?.tolerance ?? null);
  return { name: "template/".repeat(namesakes) + name, size, sha256, box: side.box, landmarks, tolerance };
}

/** A template's own labels stand for its copy in the folder, unless that copy has been corrected. */
function sidesToSave({ a, b, folder }) {
  const has = (side) => side?.image && !side.misfit && side.points.some(Boolean);
  const inFolder = folder.map((entry) => entry.side).filter(has);
  const outside = [asB(a), ...(placeInFolder({ folder, b }) < 0 ? [b] : [])].filter(has);
  const yields = (side, copy) => isSameObject(side, copy) && side.image.id !== copy.image.id && isByHand(copy);
  const own = outside.filter((side) => !inFolder.some((copy) => yields(side, copy)));
  return [...own, ...inFolder.filter((copy) => !own.some((side) => isSameObject(side, copy)))];
}

/** The landmarks of all the sides, as one side. */
function kindOf(sides) {
  const kind = { points: [], labels: [] };
  for (const side of sides) {
    const slots = slotsOn(side, kind);
    slots.forEach((slot, index) => (kind.labels[index] ??= side.labels?.[slot] ?? null));
    for (const slot of otherSlots(side, slots)) {
      kind.points.push(null);
      kind.labels.push(side.labels?.[slot] ?? null);
    }
  }
  return kind;
}

async function saveLabels() {
  await loaded();
  const sides = sidesToSave(work()),
    kind = kindOf(sides),
    file_name = $("#label-file").value;
  if (!sides.length) throw new Error("No image has points yet.");
  const images = sides.map((side, index) => labelled(side, kind, sides.slice(index + 1)));
  const body = JSON.stringify({ file_name, names: kind.labels, images });
  download(file_name, await call("v1/page/labels", { method: "POST", body, as: "blob" }));
}

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#checked").onchange = () => changeSide("b", { isChecked: $("#checked").checked });
$("#save-labels").onclick = reported("folder", saveLabels);
$("#close-folder").onclick = () => change({ folder: [] });

onChange(() => {
  const { folder, b } = work(),
    place = placeInFolder(work()),
    sides = folder.map((entry) => entry.side).filter((side) => side?.points.some(Boolean));
  $("#folder").hidden = !folder.length;
  $("#previous").disabled = place <= 0 || isRunning();
  $("#next").disabled = place === folder.length - 1 || isRunning();
  Object.assign($("#checked"), { checked: isChecked(b), disabled: place < 0 || !b.points.some(Boolean) });
  $("#folder output").value = [
    place < 0 ? counted(folder.length, "image") : `${place + 1} of ${folder.length}`,
    `${sides.length} labelled`,
    `${sides.filter(isChecked).length} checked`,
  ].join(" · ");
});
