// Transferred points become b's own, to correct. A corrected image then serves as a template for the others.
import { otherSlots, slotsOn } from "./landmarks.js";
import { held } from "./storage.js";
import { amend, isSameInput, onChange, work } from "./work.js";

const MOST_TEMPLATES = 20; // each job uploads them all

export const isDoubtful = (side, index) => side.estimates?.[index]?.trusted === false;

/** By the user's word, or else if they have set any of its points. */
export const isChecked = (side) =>
  side.points.some(Boolean) && (side.isChecked ?? (!side.estimates || side.estimates.includes(null)));

/** Unless the user has vouched for the whole image, a point that is still doubtful is no label. */
export const needsReview = (side, index) => isDoubtful(side, index) && !side.isChecked;

export const isSamePhoto = ({ image: one }, { image: other }) =>
  Boolean(one && other) && (one.id === other.id || (Boolean(one.sha256) && one.sha256 === other.sha256));

export const isSameObject = (one, other) => isSamePhoto(one, other) && String(one.box) === String(other.box);

/** a's points are sent as they are. Which of them were only estimates is set aside, until they are b's again. */
export const asA = (side) => ({
  ...side,
  estimates: null,
  setAside: side.estimates && { points: side.points, estimates: side.estimates },
});

export function asB({ setAside, ...side }) {
  const kept = (point, index) => (String(point) === String(setAside.points[index]) ? setAside.estimates[index] : null);
  return setAside ? { ...side, estimates: side.points.map(kept) } : side;
}

/** [{image, keypoints, box}], in the order of a's points. */
export function templatesOf({ a, b, folder = [] }) {
  return folder
    .map((entry) => entry.side)
    .filter((side) => side && isChecked(side) && !side.misfit && !isSamePhoto(side, a) && !isSamePhoto(side, b))
    .map((side) => ({
      image: side.image,
      keypoints: slotsOn(side, a).map((slot) => (needsReview(side, slot) ? null : (side.points[slot] ?? null))),
      box: side.box,
    }))
    .filter(({ keypoints }) => keypoints.some(Boolean))
    .slice(-MOST_TEMPLATES);
}

/** What the user has set stays, and so do a's labels on a's own photo. */
function withEstimates({ a, b }, { transferred, tolerance }) {
  const found = new Map(transferred.map((one) => [one.a, one])),
    isOnB = (point) => point.every((value, axis) => value >= 0 && value <= b.image.size[axis]);
  const isA = isSameObject(a, b),
    before = slotsOn(b, a);
  const slots = a.points.map((start, index) => {
    const slot = before[index],
      label = a.labels?.[index] ?? b.labels?.[slot] ?? null;
    if (b.estimates && slot >= 0 && (b.isChecked || b.estimates[slot] === null))
      return [b.points[slot], b.estimates[slot], label];
    const { point_b, confidence = 0, error_radius: radius, trusted = false } = found.get(index) ?? {};
    if (isA && start) return [start, { confidence, radius, trusted: true, tolerance }, label];
    const point = point_b && isOnB(point_b) ? point_b.map((value) => Math.round(value * 100) / 100) : null;
    return [point, start || point_b ? { confidence, radius, trusted, tolerance } : { isUnasked: true }, label];
  });
  const added = otherSlots(b, before)
    .filter((slot) => b.estimates && (b.isChecked || !b.estimates[slot]))
    .map((slot) => [b.points[slot], null, b.labels?.[slot] ?? null]);
  const [points, estimates, labels] = [0, 1, 2].map((part) => [...slots, ...added].map((slot) => slot[part]));
  return { ...b, points, estimates, labels: labels.some(Boolean) ? labels : null, file: null, notice: null };
}

onChange(() => {
  const { jobId, adopted } = work(),
    { input, job } = held("jobs", jobId) ?? {};
  if (jobId !== adopted && job?.result?.transferred.length && isSameInput(input, work()))
    amend({ adopted: jobId, b: withEstimates(work(), job.result) });
});
