// A folder of images, each of which is b in turn, and the one file of all their labels.
import { $, counted, reported } from "./dom.js";
import { isChecked, needsReview } from "./estimates.js";
import { isRunning, run } from "./jobs.js";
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

function labelled(side, count) {
  const estimate = side.estimates?.find((one) => one?.tolerance);
  const landmarks = Array.from({ length: count }, (_, index) => ({
    at: side.points[index] ?? null,
    estimated_confidence: side.estimates?.[index]?.confidence ?? null,
    error_radius: side.estimates?.[index]?.radius ?? null,
    needs_review: needsReview(side, index),
  }));
  const { name, size } = side.image;
  return { name, size, box: side.box, landmarks, tolerance: isChecked(side) ? null : (estimate?.tolerance ?? null) };
}

/** The template's own labels stand for its copy in the folder. */
async function saveLabels() {
  await loaded();
  const { a, folder } = work(),
    has = (side) => side?.image && !side.misfit && side.points.some(Boolean);
  const sides = folder.map((entry) => entry.side).filter(has);
  const isA = (side) => has(a) && side.image.name === a.image.name && String(side.image.size) === String(a.image.size);
  const others = sides.filter((side) => !isA(side) || isChecked(side)),
    all = has(a) && !others.some(isA) ? [a, ...others] : others;
  if (!all.length) throw new Error("No image has points yet.");
  const count = Math.max(...all.map((side) => side.points.length)),
    file_name = $("#label-file").value;
  const names = Array.from({ length: count }, (_, index) => all.find((side) => side.labels?.[index])?.labels[index] ?? null);
  const body = JSON.stringify({ file_name, names, images: all.map((side) => labelled(side, count)) });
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
