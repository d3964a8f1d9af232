// The user's work, as a line of steps that Undo walks. A step is never changed, only replaced.
import { newestFirst, newId, recall, store } from "./storage.js";

export const KEYS = ["a", "b"];
const NO_POINTS = { points: [], labels: null, file: null, waiting: null, misfit: null };
/**
 * image: {id, name, size}. file: the keypoint file that the points came from. waiting: one that is not read yet.
 * misfit: why the points do not belong on this image.
 */
export const EMPTY_SIDE = { image: null, box: null, ...NO_POINTS };
const MOST_STEPS = 300;

const listeners = [];
let history = { past: [], now: { a: EMPTY_SIDE, b: EMPTY_SIDE, options: {}, jobId: null, sending: null }, future: [] };
let latestGesture = null;

export const work = () => history.now;
export const canUndo = () => history.past.length > 0;
export const canRedo = () => history.future.length > 0;
export const onChange = (listener) => listeners.push(listener);
export const refresh = () => listeners.forEach((listener) => listener());

export async function resume() {
  const saved = (await recall("works", (sessionStorage.tab ??= newId()))) ?? (await newestFirst("works"))[0];
  if (saved) history = { past: saved.past, now: saved.now, future: saved.future };
}

function set(next) {
  history = next;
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

export const clearPoints = (key) => changeSide(key, { ...NO_POINTS, box: ownBox(work()[key]) });

export function editPoints(key, points, labels, gesture) {
  const { file } = work()[key];
  if (!points.some(Boolean)) return clearPoints(key);
  labels = labels?.some(Boolean) ? points.map((_, index) => labels[index] ?? null) : null;
  changeSide(key, { points, labels, file: file && { ...file, isEdited: true } }, gesture);
}

const isSameList = (one, other) =>
  one === other ||
  (Boolean(one && other) &&
    one.length === other.length &&
    one.every((item, i) => item === other[i] || (Array.isArray(item) && isSameList(item, other[i]))));
const partsOf = ({ a, b, options }) => [
  [a, b].map((side) => [side.image?.id, side.points, side.labels, side.box]),
  JSON.stringify(Object.entries(options).sort()),
];
export const isSameInput = (one, other) => isSameList(partsOf(one), partsOf(other));
