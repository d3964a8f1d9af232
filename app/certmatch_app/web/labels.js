// A folder's label set, as data to draw. Its rules are the service's, in `certmatch.labels`.
import { call, persistently } from "./service.js";

const MISSING = { at: null, state: "missing" };

export const ask = (task, body) =>
  persistently("page", () => call(`v1/page/labels/${task}`, { method: "POST", body: JSON.stringify(body) }));

export const objectIn = (folder, key) => (key && folder?.labels.objects.find((one) => one.key === key)) || null;

export const withObject = (folder, object, names = folder.labels.names) => ({
  ...folder,
  labels: { ...folder.labels, names, objects: folder.labels.objects.map((one) => (one.key === object.key ? object : one)) },
});

export const asPicture = ({ location, name, size, sha256 }) => ({ id: location, name, size, sha256 });
export const asImage = ({ id, name, size, sha256, path }) => ({ location: id, name, size, sha256, relative_path: path });

/** The fields of a side that shows this object. */
export function asSide({ key, image, box, points }, names) {
  const all = names.map((_, index) => points[index] ?? MISSING);
  return {
    key,
    image: asPicture(image),
    box,
    points: all.map((one) => one.at),
    labels: names.some(Boolean) ? names : null,
    estimates: all.map((one) => (one.state === "label" ? null : one)),
  };
}

export const namesOf = ({ points, labels }) => points.map((_, index) => labels?.[index] ?? null);

/** The reverse, from the `object` that it showed, if any. */
export const asObject = ({ image, box, points, estimates }, object = { image: asImage(image), points: [] }) => ({
  ...object,
  box,
  is_copy: false,
  points: points.map((at, index) => estimates?.[index] ?? { at, state: "label", kept: object.points[index]?.kept }),
});

export const needsReview = (side, index) => Boolean(side.estimates?.[index]?.needs_review);
