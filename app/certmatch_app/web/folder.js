// The folder's bar and its list: stepping through the images, and saving all their labels.
import { $, counted, element, reported } from "./dom.js";
import { planned } from "./estimates.js";
import { loaded } from "./files.js";
import { showObject } from "./folder-loading.js";
import { isRunning, run } from "./jobs.js";
import { ask } from "./labels.js";
import { selectPoint } from "./pairs.js";
import { download } from "./saving.js";
import { accept, amend, change, objectOn, onChange, refresh, work } from "./work.js";

const byName = new Intl.Collator("en", { numeric: true });
let worstFirst = null, // each key's place, as it was when the user asked
  isStepping = false,
  drawn = {};

const count = (object, test) => object.points.filter(test).length;
const hasPoints = (object) => object.points.some((point) => point.at);
const isOwn = (point) => point.state === "label";
const isChecked = (object, { names }) => names.length > 0 && count(object, isOwn) === names.length;

function stateOf(object, labels) {
  if (!object.image.location) return "its image is not loaded";
  if (isChecked(object, labels)) return "checked";
  const parts = [
    [count(object, (point) => point.needs_review), "to review"],
    [count(object, (point) => point.state === "estimate" && !point.needs_review), "trusted"],
    [count(object, (point) => isOwn(point) && point.at), "yours"],
  ].filter(([number]) => number);
  return parts.map((part) => part.join(" ")).join(", ") || "no points yet";
}

const isToLabel = ({ image }) => Boolean(image.location) && !image.is_aside;

/** Those to label come first. */
function listed() {
  const place = (object) => worstFirst?.get(object.key) ?? 0;
  return (work().folder?.labels.objects ?? []).toSorted(
    (one, other) =>
      isToLabel(other) - isToLabel(one) || place(one) - place(other) || byName.compare(one.image.name, other.image.name),
  );
}

/** An image with no points yet gets them at once. */
async function jump(object) {
  if (isStepping || !object) return;
  isStepping = true;
  selectPoint(null);
  await showObject("b", object.key);
  isStepping = false;
  const { b, folder } = work(),
    isEmpty = b.estimates?.every((point) => point?.state === "missing");
  if (b.key === object.key && isEmpty && folder.labels.objects.some(hasPoints)) run();
}

let tried = null; // so that Next gets past an image that cannot be shown

function step(direction) {
  const objects = listed().filter(isToLabel),
    from = tried?.from === work().b.key ? tried.key : work().b.key;
  const object = objects[Math.max(objects.findIndex((one) => one.key === from) + direction, 0)];
  tried = object && { from: work().b.key, key: object.key };
  return jump(object);
}

export async function sortList() {
  const keys = $("#worst-first").checked && work().folder && (await planned()).worst_first;
  worstFirst = keys ? new Map(keys.map((key, place) => [key, place])) : null;
  refresh();
}

async function saveLabels() {
  await loaded();
  const { labels, editedAt } = work().folder;
  if (!labels.objects.some(hasPoints)) throw new Error("No image has points yet.");
  const files = Object.entries(await ask("write", { labels, file_name: $("#label-file").value }));
  for (const [name, text] of files) download(name, text);
  if (work().folder) amend({ folder: { ...work().folder, savedAt: editedAt } });
  return files.length > 1 ? `Keep ${files[1][0]} beside ${files[0][0]}: it says which points are only estimates.` : "";
}

function close() {
  const { editedAt, savedAt, labels } = work().folder,
    isUnsaved = editedAt !== savedAt && labels.objects.some(hasPoints);
  if (!isUnsaved || confirm("This folder has labels that are not saved. Close it anyway?")) change({ folder: null });
}

function drawList(labels) {
  const objects = listed(),
    { key } = work().b,
    list = $("#folder-list");
  const row = (object, index) => {
    const { image, individual } = object,
      twin = [objects[index - 1], objects[index + 1]].find((other) => other?.image.name === image.name);
    const which = twin && (twin.image.location === image.location ? (individual ?? object.id) : image.relative_path),
      name = image.name + (twin ? ` (${which ?? "another"})` : "");
    const text = `${name} · ${image.is_aside ? "template, " : ""}${stateOf(object, labels)}`;
    return element("option", { value: object.key, disabled: !image.location }, text);
  };
  if (drawn.labels !== labels || drawn.worstFirst !== worstFirst) {
    const { scrollTop } = list;
    list.replaceChildren(...objects.map(row));
    list.scrollTop = scrollTop;
  }
  drawn = { labels, worstFirst };
  Object.assign(list, { value: key, disabled: isRunning() });
  return objects.filter(isToLabel);
}

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#folder-list").onchange = ({ target }) => jump(listed().find((one) => one.key === target.value));
$("#worst-first").onchange = reported("folder", sortList);
$("#checked").onchange = () => accept("b");
$("#save-labels").onclick = reported("folder", saveLabels);
$("#close-folder").onclick = close;

onChange(() => {
  const { folder, b } = work();
  $("#folder").hidden = !folder;
  if (!folder) return;
  const objects = drawList(folder.labels),
    object = objectOn(b),
    place = objects.indexOf(object);
  $("#previous").disabled = place <= 0 || isRunning();
  $("#next").disabled = place === objects.length - 1 || isRunning();
  const checked = Boolean(object) && isChecked(object, folder.labels);
  Object.assign($("#checked"), { checked, disabled: !object || checked || !hasPoints(object) });
  $("#folder output").value = [
    place >= 0
      ? `${place + 1} of ${objects.length}`
      : counted(objects.length, "image") + (object ? "" : ", and b is none of them"),
    `${objects.filter(hasPoints).length} with points`,
    `${objects.filter((one) => isChecked(one, folder.labels)).length} checked`,
  ].join(" · ");
});
