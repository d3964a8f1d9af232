// The result as the picture and the table share it: its pairs, which of them are shown, and what is selected.
import { $ } from "./dom.js";
import { isAdopting } from "./estimates.js";
import { held } from "./storage.js";
import { isSameInput, KEYS, onChange, refresh, work } from "./work.js";

const filters = $("#filters").elements;

/** `isOnImages` is whether the result is of the images that are shown, even if their points have changed. */
export const review = {
  result: null,
  input: null,
  isOld: false,
  isOnImages: false,
  all: [],
  shown: [],
  unmatched: { a: [], b: [] },
};
/** `point` is {key, index} in the user's own list. */
export const selected = { point: null, pair: null };

export const kindOf = (pair) => (pair.trusted ? "trusted" : pair.certified ? "certified" : "neither");

const pairAt = (point) => (point && !review.isOld && review.shown.find((pair) => pair[point.key] === point.index)) || null;

export function selectPoint(key, index) {
  selected.point = key ? { key, index } : null;
  selected.pair = pairAt(selected.point);
  refresh();
}

/** With its point on that side: by default the one that the user would correct. */
export function selectPair(pair, key = work().b.estimates ? "b" : "a") {
  selected.pair = pair;
  selected.point = !review.isOld && work()[key].points[pair[key]] ? { key, index: pair[key] } : null;
  refresh();
}

/** Transferred points as they now lie on b. */
function corrected(transferred, { points, estimates }) {
  return transferred
    .filter((pair) => points[pair.a] || estimates[pair.a])
    .map((pair) => {
      const own = {
        point_b: points[pair.a],
        isCorrected: true,
        trusted: true,
        confidence: null,
        error_radius: null,
        drift: null,
      };
      return { ...pair, b: pair.a, ...(!estimates[pair.a] && own) };
    });
}

let filteredBy = null,
  estimatesOnB = null;

onChange(() => {
  const { input = null, job } = held("jobs", work().jobId) ?? {},
    result = (!isAdopting() && job?.result) || null;
  const { b, adopted, jobId } = work(),
    isAdopted = Boolean(result && b.estimates) && adopted === jobId && input.b.image.id === b.image.id;
  if (result !== review.result || estimatesOnB !== (isAdopted && b.estimates)) {
    estimatesOnB = isAdopted && b.estimates;
    review.all = isAdopted ? corrected(result.transferred, b) : result ? [...result.matches, ...result.transferred] : [];
    for (const key of KEYS)
      review.unmatched[key] =
        result?.unmatched[key].map((index) => (result.detected?.[key] ?? input[key].points)[index]) ?? [];
    selected.pair = filteredBy = null;
  }
  Object.assign(review, { result, input });
  review.isOld = Boolean(result) && !isSameInput(input, work());
  review.isOnImages = Boolean(result) && KEYS.every((key) => input[key].image.id === work()[key].image?.id);
  const least = filters.least.valueAsNumber,
    kinds = ["trusted", "certified", "neither"].filter((kind) => filters[kind].checked);
  filters.unproved.parentElement.hidden = result?.proved == null;
  const hidesProved = filters.unproved.checked;
  if (filteredBy !== String([least, kinds, hidesProved])) {
    filteredBy = String([least, kinds, hidesProved]);
    review.shown = review.all.filter(
      (pair) =>
        (pair.isCorrected || (pair.confidence ?? 0) >= least) &&
        kinds.includes(kindOf(pair)) &&
        !(hidesProved && pair.proved),
    );
    if (!review.shown.includes(selected.pair)) selected.pair = pairAt(selected.point);
  }
  filters.shown.value = least.toFixed(2);
  if (selected.point && !work()[selected.point.key].points[selected.point.index]) selected.point = null;
});

$("#filters").oninput = refresh;
