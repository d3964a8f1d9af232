// The user's work, as a line of steps that Undo walks. A step is never changed, only replaced.
import { newestFirst, newId, recall, store } from "./storage.js";

export const KEYS = ["a", "b"];
export const NO_POINTS = {
  points: [],
  labels: null,
  file: null,
  waiting: null,
  misfit: null,
  notice: null,
  estimates: null,
  setAside: null,
  isChecked: null,
};
/**
 * image: {id, name, size, sha256}. file: the keypoint file of the points. waiting: one that is not read yet.
 * misfit: why the points do not belong on this image. notice: what the latest load kept or dropped.
 * estimates: for transferred points, each one's {confidence, radius, trusted, tolerance}, or null once the user has set it.
 */
export const EMPTY_SIDE = { image: null, box: null, ...NO_POINTS };
/** folder: [{id, name, side}], with no side until that image has been shown as b. adopted: the job that gave b its points. */
const NOTHING = { a: EMPTY_SIDE, b: EMPTY_SIDE, options: {}, folder: [], jobId: null, sending: null, adopted: null };
const MOST_STEPS = 300;

const listeners = [];
let history = { past: [], now: NOTHING, future: [] };
let latestGesture = null;

export const work = () => history.now;
export const canUndo = () => history.past.length > 0;
export const canRedo = () => history.future.length > 0;
export const onChange = (listener) => listeners.push(listener);
export const refresh = () => listeners.forEach((listener) => listener());

export async function resume() {
  const saved = (await recall("works", (sessionStorage.tab ??= newId()))) ?? (await newestFirst("works"))[0];
  // A duplicated tab inherits the session of one that is still open, and must not write over its work.
  if (sessionStorage.isOpen) sessionStorage.tab = newId();
  sessionStorage.isOpen = "1";
  addEventListener("pagehide", () => delete sessionStorage.isOpen);
  addEventListener("pageshow", () => (sessionStorage.isOpen = "1"));
  if (!saved) return;
  const whole = (step) => ({ ...NOTHING, ...step });
  history = { past: saved.past.map(whole), now: whole(saved.now), future: saved.future.map(whole) };
  store("works", { id: sessionStorage.tab, ...history });
}

export const placeInFolder = ({ folder, b }) => folder.findIndex((entry) => entry.id === b.image?.id);

function set(next) {
  const { folder, b } = next.now,
    place = placeInFolder(next.now);
  const isBehind = place >= 0 && folder[place].side !== b;
  history = isBehind ? { ...next, now: { ...next.now, folder: folder.with(place, { ...folder[place], side: b }) } } : next;
  store("works", { id: sessionStorage.tab, ...history });
  refresh();
}

/** Changes in a row under one `gesture`, such as nudges of one point, are one step. */
export function change(changes, gesture = null) {
  const past = gesture && gesture === latestGesture ? history.past : [...history.past, work()].slice(-MOST_STEPS);
  latestGesture = gesture;
  set({ past, now: { ...work(), ...changes }, future: [] });
}

export const changeSide = (key, changes, gesture) => change({ [key]: { ...work()[key], ...changes } }, gesture);

/** A change that is no step of its own. */
export const amend = (changes) => set({ ...history, now: { ...work(), ...changes } });

/** A step comes back with the result that it had, but a job that is under way stays in sight. */
export function walk(isBack, isRunning) {
  const { past, now, future } = history,
    step = (isBack ? past : future).at(-1);
  if (!step) return;
  const next = { ...step, jobId: (!isRunning && step.jobId) || now.jobId, sending: now.sending };
  latestGesture = null;
  set(
    isBack
      ? { past: past.slice(0, -1), now: next, future: [...future, now] }
      : { past: [...past, now], now: next, future: future.slice(0, -1) },
  );
}

/** A box goes with the file that it came in, and with points that were placed on another image. */
export const ownBox = (side) => (side.misfit || String(side.box) === String(side.file?.box) ? null : side.box);

export const clearPoints = (key) => changeSide(key, { ...NO_POINTS, box: null });

/** A point that is moved, placed or deleted is no estimate any more. */
export function editPoints(key, points, labels, gesture) {
  const { file, estimates, points: before } = work()[key];
  labels = labels?.some(Boolean) ? points.map((_, index) => labels[index] ?? null) : null;
  if (!points.some(Boolean) && !labels && !estimates) return changeSide(key, NO_POINTS);
  const left = estimates && points.map((point, index) => (point === before[index] ? estimates[index] : null));
  changeSide(key, { points, labels, estimates: left, file: file && { ...file, isEdited: true } }, gesture);
}

/** What a job gets. Transferred points are its answer, so a new run transfers again. */
export const givenPoints = ({ points, estimates }) => (!estimates && points.some(Boolean) ? points : null);

const isSameList = (one, other) =>
  one === other ||
  (Boolean(one && other) &&
    one.length === other.length &&
    one.every((item, i) => item === other[i] || (Array.isArray(item) && isSameList(item, other[i]))));
const partsOf = ({ a, b, options }) => [
  [a, b].map((side) => [side.image?.id, givenPoints(side), givenPoints(side) && side.labels, side.box]),
  JSON.stringify(Object.entries(options).sort()),
];
export const isSameInput = (one, other) => isSameList(partsOf(one), partsOf(other));
