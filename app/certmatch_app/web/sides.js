// The controls under each picture.
import { $, complain, counted, element, fill, say } from "./dom.js";
import { loadDropped } from "./dropping.js";
import { isRecord, loadFolder } from "./folder-loading.js";
import { needsReview } from "./labels.js";
import { keepPoints, loadImage, loadPoints, readAgain } from "./loading.js";
import { plainly } from "./service.js";
import { pointsToSave, savePoints } from "./saving.js";
import { changeSide, clearPoints, KEYS, onChange, work } from "./work.js";

export const NOT_RUN = "Not run: see the message by image";
const MOST_SLOTS = 200; // that are offered
const BOX_OVERHANG = 0.25; // as the service has it
const shown = { a: {}, b: {} };

function build(key) {
  const side = $("#side").content.firstElementChild.cloneNode(true),
    controls = $("form", side).elements;
  side.id = `side-${key}`;
  $("strong", side).textContent = key;
  $(".pane", side).ariaLabel = `Image ${key}`;
  Object.assign($("[name=choose]", side), {
    textContent: `Choose image ${key}, or drop it here`,
    onclick: () => controls.image.click(),
  });
  for (const message of side.querySelectorAll("[data-for]")) message.dataset.for = `${key}.${message.dataset.for}`;
  for (const [input, load] of [
    [controls.image, loadImage],
    [controls.points, loadPoints],
  ]) {
    input.onchange = () => {
      for (const file of [...input.files].sort((one, other) => isRecord(other) - isRecord(one))) load(key, file);
      input.value = ""; // so that the same file can be chosen again
    };
  }
  controls.folder.parentElement.hidden = key === "a";
  controls.folder.onchange = () => {
    const files = [...controls.folder.files],
      top = files[0]?.webkitRelativePath.split("/")[0];
    loadFolder(
      files.map((file) => [file.webkitRelativePath.slice(top.length + 1), file]),
      top,
    );
    controls.folder.value = "";
  };
  $("form", side).onsubmit = (event) => event.preventDefault();
  controls.object.onchange = () => readAgain(key, { object: Number(controls.object.value) });
  for (const name of ["format", "frame"])
    controls[name].onchange = () => readAgain(key, { [name]: controls[name].value || null });
  controls.clear.onclick = () => clearPoints(key);
  controls.dismiss.onclick = () => changeSide(key, { waiting: null });
  controls.keep.onclick = () => keepPoints(key);
  controls.save.onclick = () => savePoints(key);
  controls.box.onchange = () => typeBox(key, controls.box.value);
  side.ondrop = (event) => loadDropped(key, event.dataTransfer);
  $("#stage").append(side);
}

function typeBox(key, text) {
  const box = text
    .split(/[\s,;()[\]]+/)
    .filter(Boolean)
    .map(Number);
  if (box.length && !(box.length === 4 && box.every(Number.isFinite) && box[0] < box[2] && box[1] < box[3])) {
    return complain(`${key}.box`, "A box is four numbers: its left, top, right and bottom edges, in pixels.");
  }
  const { size } = work()[key].image,
    within = box.map((edge, index) => Math.min(Math.max(edge, 0), size[index % 2]));
  const [given, left] = [box, within].map((edges) => [0, 1].map((axis) => edges[axis + 2] - edges[axis]));
  if (left.some((length, axis) => length < given[axis] * (1 - BOX_OVERHANG)))
    return complain(`${key}.box`, `The box lies far outside the ${size.join(" × ")} image.`);
  if (left.some((length) => length < 2)) return complain(`${key}.box`, "A box is at least two pixels wide and high.");
  say(`${key}.box`);
  changeSide(key, { box: box.length ? box : null });
}

/** Why this side cannot run. */
export function troubleOf({ image, waiting, misfit, points }) {
  if (waiting?.refusal)
    return {
      text: `${waiting.name} was not read. ${waiting.refusal}${points.length ? " The earlier points are kept." : ""}`,
    };
  if (waiting)
    return {
      text: image
        ? `${waiting.name} holds several objects. Choose one.`
        : `${waiting.name} will be read once its image is loaded.`,
      isCalm: true,
    };
  return misfit
    ? { text: `${misfit.cause} Load other points, clear ${misfit.mayStay ? "or keep " : ""}these, or undo.` }
    : null;
}

/**
 * The missing points. While a click adds points, the first is next, unless the user has chosen another. Where b's
 * landmarks are a template's, a new one must be asked for.
 */
function offerSlots(list, { points, labels, estimates, key: own }, key) {
  const isAlone = work().folder?.labels.objects.every((one) => one.key === own || !one.points.some((point) => point.at));
  const slots = [...points.keys()].filter((index) => !points[index]).slice(0, MOST_SLOTS),
    isFixed = key === "b" && Boolean(estimates) && points.length > 0 && !isAlone,
    isAdding = $("[name=tool]:checked").value === "add";
  const named = (index) => [`${index} ${labels?.[index] ?? ""}`.trim(), index],
    offered = [...slots.map(named), ["a new one", ""], ["none", "none"]],
    state = JSON.stringify([offered, points.length, isAdding, isFixed]);
  list.parentElement.hidden = !slots.length && !isFixed;
  if (state === list.offered) return;
  const chosen = slots.includes(parseInt(list.value)) || (list.value === "" && list.wasPicked) ? list.value : null;
  list.replaceChildren(...offered.map((one) => new Option(...one)));
  Object.assign(list, {
    offered: state,
    wasPicked: false,
    value: isAdding ? (chosen ?? slots[0] ?? (isFixed ? "none" : "")) : "none",
  });
}

function render(key) {
  const side = work()[key],
    { image, points, box, file, waiting } = side,
    section = $(`#side-${key}`),
    controls = $("form", section).elements;
  $(".pane", section).classList.toggle("empty", !image);
  $("[name=choose]", section).hidden = Boolean(image);
  const count = points.filter(Boolean).length,
    missing = points.length - count,
    doubtful = points.filter((point, index) => point && needsReview(side, index)).length;
  controls.about.value = [
    image ? `${image.name}, ${image.size.join(" × ")}` : "no image",
    counted(count, "point") + (missing ? `, ${missing} missing` : "") + (doubtful ? `, ${doubtful} to check` : ""),
  ].join(" · ");
  controls.clear.disabled = !points.length && !waiting && !box;
  controls.save.disabled = !pointsToSave(key);
  controls.box.disabled = !image;
  if (side !== shown[key]) {
    fill(controls.box, box?.map((edge) => +edge.toFixed(1)).join(", ") ?? "");
    for (const place of ["points", "box"]) say(`${key}.${place}`);
    if (image?.id !== shown[key].image?.id) say(`${key}.image`); // a refused image stays refused while points change
    if ($("[data-for=run]").textContent.startsWith(NOT_RUN)) say("run");
  }
  offerSlots(controls.slot, side, key);
  shown[key] = side;

  const source = waiting ?? file,
    objects = source?.objects ?? [];
  $(".file", section).hidden = !source || !image;
  controls.dismiss.hidden = !waiting;
  controls.keep.hidden = !side.misfit?.mayStay || Boolean(waiting);
  controls.object.parentElement.hidden = objects.length < 2;
  if (controls.object.listed !== objects) {
    const prompt = element("option", { value: "", disabled: true }, "choose one…");
    controls.object.replaceChildren(prompt, ...objects.map(({ number, name }) => new Option(`${number}: ${name}`, number)));
    controls.object.listed = objects;
  }
  for (const name of ["object", "format", "frame"]) controls[name].value = source?.[name] ?? "";
  const trouble = troubleOf(side) ?? (side.notice && { text: side.notice, isCalm: true });
  Object.assign($(".standing", section), { textContent: trouble?.text ?? "" }).classList.toggle(
    "calm",
    Boolean(trouble?.isCalm),
  );
  const { format, notes = [], warnings = [] } = file?.reading ?? {};
  controls.reading.value = file
    ? [
        `${file.name} was read as ${format}${file.isEdited ? ", and edited since" : ""}.`,
        ...[...notes, ...warnings].map(plainly),
      ].join(" ")
    : side.readInto
      ? `${side.readInto} was read into the folder's labels.`
      : "";
}

export function offerFormats(formats) {
  for (const key of KEYS) $(`#side-${key} [name=format]`).append(...formats.map((name) => new Option(name)));
}

KEYS.forEach(build);
onChange(() => KEYS.forEach(render));
// A file dropped beside the pictures must not take the page's place.
for (const event of ["dragover", "drop"])
  addEventListener(event, (drag) => drag.dataTransfer.types.includes("Files") && drag.preventDefault());
