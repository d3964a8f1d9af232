// The user's work, as a line of steps that Undo walks. A step is never changed, only replaced.
import { asObject, asSide, namesOf, objectIn, withObject } from "./labels.js";
import { store } from "./storage.js";

export const KEYS = ["a", "b"];
export const NO_POINTS = {
  points: [],
  labels: null,
  file: null,
  waiting: null,
  misfit: null,
  readInto: null,
  isEdited: false,
  notice: null,
  estimates: null,
};
/**
 * image: {id, name, size, sha256}. file: the keypoint file of the points. waiting: one that is not read yet.
 * misfit: why the points may not belong on this image, and the one that they came from.
 * notice: what the latest load kept or dropped.
 * estimates: for each point that is no person's, the label set's account of it, and null for the others.
 * isEdited: whether the user has changed the points since they were loaded.
 * readInto: the name of a file that was loaded here and went into the folder's labels.
 * key: of the folder's object that the side shows. Its image, box and points are then only a view of that.
 */
export const EMPTY_SIDE = { image: null, box: null, key: null, ...NO_POINTS };
/**
 * folder: {id, labels, editedAt, savedAt}. records: files that say which points of other files are estimates.
 * adopted: the job that gave b its points. madeAt: when the user made this step.
 */
export const NOTHING = {
  a: EMPTY_SIDE,
  b: EMPTY_SIDE,
  options: {},
  folder: null,
  records: [],
  jobId: null,
  sending: null,
  adopted: null,
  madeAt: 0,
};
const MOST_STEPS = 300;

const listeners = [],
  views = new WeakMap();
let history = { past: [], now: NOTHING, future: [] };
let latestGesture = null;

export const work = () => history.now;
export const canUndo = () => history.past.length > 0;
export const canRedo = () => history.future.length > 0;
export const onChange = (listener) => listeners.push(listener);
export const refresh = () => listeners.forEach((listener) => listener());
export const objectOn = (side) => objectIn(work().folder, side.key);

function asViewOf(folder, side) {
  const object = objectIn(folder, side.key),
    [shown, names] = views.get(side) ?? [];
  if (!object || (object === shown && folder.labels.names === names)) return side;
  const view = { ...side, ...asSide(object, folder.labels.names) };
  views.set(view, [object, folder.labels.names]);
  return view;
}

export function setHistory({ past, now, future }) {
  history = { past, future, now: { ...now, a: asViewOf(now.folder, now.a), b: asViewOf(now.folder, now.b) } };
  store("works", { id: sessionStorage.tab, ...history });
  refresh();
}

/** Another tab's version of a folder, if it is newer. Undo must not bring an older one back. */
export function takeUp(folder) {
  const { past, now, future } = history,
    isOfIt = (step) => step.folder?.id === folder.id,
    newest = Math.max(...[...past, now, ...future].filter(isOfIt).map((step) => step.folder.editedAt));
  const updated = (step) => (isOfIt(step) ? { ...step, folder } : step);
  if (folder.editedAt === newest && isOfIt(now)) amend({ folder });
  else if (folder.editedAt > newest && newest > 0)
    setHistory({ past: past.map(updated), now: updated(now), future: future.map(updated) });
}

/** With the time of the user's act, by which tabs tell whose work is newer. */
function dated(step) {
  const madeAt = Math.max(Date.now(), work().madeAt + 1),
    { folder } = step;
  const editedAt = folder?.labels === work().folder?.labels ? work().folder?.editedAt : madeAt;
  return { ...step, madeAt, folder: folder && { ...folder, editedAt } };
}

/** Changes in a row under one `gesture`, such as nudges of one point, are one step. */
export function change(changes, gesture = null) {
  const past = gesture && gesture === latestGesture ? history.past : [...history.past, work()].slice(-MOST_STEPS);
  latestGesture = gesture;
  setHistory({ past, now: dated({ ...work(), ...changes }), future: [] });
}

/** This alone carries a user's edit into the folder's labels. */
export function changeSide(key, changes, gesture) {
  const side = { ...work()[key], ...changes },
    object = ["points", "estimates", "box"].some((name) => name in changes) && objectOn(side);
  const folder = object && withObject(work().folder, asObject(side, object), side.points.length ? namesOf(side) : undefined);
  change({ [key]: side, ...(folder && { folder }) }, gesture);
}

/** A change that is no step of its own. */
export const amend = (changes) => setHistory({ ...history, now: { ...work(), ...changes } });

/** A step comes back with the result that it had, but a job that is under way stays in sight. */
export function walk(isBack, isRunning) {
  const { past, now, future } = history,
    step = (isBack ? past : future).at(-1);
  if (!step) return;
  const next = dated({ ...step, jobId: (!isRunning && step.jobId) || now.jobId, sending: now.sending });
  latestGesture = null;
  setHistory(
    isBack
      ? { past: past.slice(0, -1), now: next, future: [...future, now] }
      : { past: [...past, now], now: next, future: future.slice(0, -1) },
  );
}

/** A box goes with the file that it came in, and with points that were placed on another image. */
export const ownBox = ({ box, file, misfit }) =>
  [file, misfit].some((one) => String(one?.box) === String(box)) ? null : box;

/** In a folder the box tells the objects of an image apart, so it goes only once the points have. */
export function clearPoints(key) {
  const side = work()[key];
  changeSide(key, { ...NO_POINTS, box: objectOn(side) && side.points.some(Boolean) ? side.box : null });
}

export const UNDO = "Undo brings back what was there.";

/** The notice for another side that takes this one's place. A folder keeps its own objects. */
export const leaving = (side) =>
  side.isEdited && !objectOn(side) ? `This dropped your edits on ${side.image.name}. ${UNDO}` : null;

/** A point that is moved, placed or deleted is no estimate any more. */
export function editPoints(key, points, labels, gesture) {
  const { file, estimates, points: before } = work()[key];
  labels = labels?.some(Boolean) ? namesOf({ points, labels }) : null;
  if (!points.some(Boolean) && !labels && !estimates) return changeSide(key, { ...NO_POINTS, box: ownBox(work()[key]) });
  const left = estimates && points.map((point, index) => (point === before[index] ? estimates[index] : null));
  changeSide(key, { points, labels, estimates: left, isEdited: true, file: file && { ...file, isEdited: true } }, gesture);
}

/** One estimate, or all, becomes the user's own where it lies. */
export const accept = (key, index = null) =>
  changeSide(key, {
    isEdited: true,
    estimates: work()[key].estimates.map((one, at) => (index === null || at === index ? null : one)),
  });

/** What a job gets. Points that were transferred to b are its answer, so a new run transfers again. */
export function givenPoints(input, key) {
  const { points, estimates } = input[key];
  return points.some(Boolean) && !(key === "b" && estimates) ? points : null;
}

const isSameList = (one, other) =>
  one === other ||
  (Boolean(one && other) &&
    one.length === other.length &&
    one.every((item, i) => item === other[i] || (Array.isArray(item) && isSameList(item, other[i]))));
const partsOf = (input) => [
  KEYS.map((key) => [
    input[key].image?.id,
    givenPoints(input, key),
    givenPoints(input, key) && input[key].labels,
    input[key].box,
  ]),
  JSON.stringify(Object.entries(input.options).sort()),
];
export const isSameInput = (one, other) => isSameList(partsOf(one), partsOf(other));
