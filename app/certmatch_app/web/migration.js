// Work that release 0.3 kept in this browser. Its folder was a list of {id, name, side}.
import { asObject, ask, namesOf } from "./labels.js";
import { newId } from "./storage.js";

export function upgradedSide(side) {
  if (!side || "key" in side) return side;
  const { setAside, isChecked, ...rest } = side,
    { points, estimates } = setAside ?? side;
  const point = (at, index) => {
    const old = !isChecked && String(at) === String(points[index]) && estimates[index];
    if (!old || old.isUnasked) return old ? { at, state: "missing" } : null;
    return { at, state: "estimate", confidence: old.confidence, error_radius: old.radius, needs_review: !old.trusted };
  };
  return { ...rest, key: null, estimates: estimates ? side.points.map(point) : null };
}

/** Without its Undo steps. */
export async function upgraded(saved) {
  const { folder, ...now } = saved.now;
  if (!Array.isArray(folder)) return saved;
  const [a, b] = [now.a, now.b].map(upgradedSide),
    step = { ...now, a, b, folder: null, sending: null, madeAt: saved.savedAt };
  if (!folder.length) return { past: [], now: step, future: [] };
  const images = folder.map(({ id, name, side }) => ({
    location: id,
    name,
    size: side?.image.size,
    sha256: side?.image.sha256,
  }));
  const shown = [...folder.map((entry) => upgradedSide(entry.side)), a, b].filter((side) => side?.image && !side.misfit),
    sides = [a, ...shown].filter((side) => side.points.length && shown.includes(side));
  const count = Math.max(...sides.map((side) => side.points.length));
  const added = sides.map((side) => ({
    names: side.labels ? namesOf(side) : Array(count).fill(null),
    object: asObject(side),
  }));
  const { labels, keys } = await ask("add", { images, sides: added }),
    keyed = (side) => ({
      ...side,
      key:
        keys[
          sides.includes(side)
            ? images.length + sides.indexOf(side)
            : images.findIndex((one) => one.location === side.image?.id)
        ] ?? null,
    });
  return {
    past: [],
    now: { ...step, a: keyed(a), b: keyed(b), folder: { id: newId(), labels, editedAt: saved.savedAt } },
    future: [],
  };
}
