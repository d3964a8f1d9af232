// Transferred points become b's own, to correct. A corrected image then serves as a template for the others.
import { held } from "./storage.js";
import { amend, isSameInput, onChange, work } from "./work.js";

const MOST_TEMPLATES = 20; // each job uploads them all

export const isDoubtful = (side, index) => side.estimates?.[index]?.trusted === false;

/** By the user's word, or else if they have set any of its points. */
export const isChecked = (side) =>
  side.points.some(Boolean) && (side.isChecked ?? (!side.estimates || side.estimates.includes(null)));

/** Unless the user has vouched for the whole image, a point that is still doubtful is no label. */
export const needsReview = (side, index) => isDoubtful(side, index) && !side.isChecked;

/** [{image, keypoints, box}], in the order of a's points. */
export function templatesOf({ a, b, folder = [] }) {
  return folder
    .map((entry) => entry.side)
    .filter((side) => side && isChecked(side) && !side.misfit && ![a.image?.id, b.image?.id].includes(side.image.id))
    .map((side) => ({
      image: side.image,
      keypoints: a.points.map((_, index) => (needsReview(side, index) ? null : (side.points[index] ?? null))),
      box: side.box,
    }))
    .filter(({ keypoints }) => keypoints.some(Boolean))
    .slice(-MOST_TEMPLATES);
}

/** What the user has set stays. */
function withEstimates({ a, b }, { transferred, tolerance }) {
  const found = new Map(transferred.map((one) => [one.a, one])),
    isOnB = (point) => point.every((value, axis) => value >= 0 && value <= b.image.size[axis]);
  const slots = a.points.map((start, index) => {
    if (b.estimates && (b.isChecked || b.estimates[index] === null) && index < b.points.length)
      return [b.points[index], b.estimates[index]];
    const { point_b, confidence = 0, error_radius: radius, trusted = false } = found.get(index) ?? {};
    const point = point_b && isOnB(point_b) ? point_b.map((value) => Math.round(value * 100) / 100) : null;
    return [point, start || point_b ? { confidence, radius, trusted, tolerance } : { isUnasked: true }];
  });
  const added = b.estimates ? b.points.slice(slots.length).map((point) => [point, null]) : [];
  const [points, estimates] = [0, 1].map((part) => [...slots, ...added].map((slot) => slot[part]));
  const labels = points.map((_, index) => a.labels?.[index] ?? b.labels?.[index] ?? null);
  return { ...b, points, estimates, labels: labels.some(Boolean) ? labels : null, file: null, notice: null };
}

onChange(() => {
  const { jobId, adopted } = work(),
    { input, job } = held("jobs", jobId) ?? {};
  if (jobId !== adopted && job?.result?.transferred.length && isSameInput(input, work()))
    amend({ adopted: jobId, b: withEstimates(work(), job.result) });
});
