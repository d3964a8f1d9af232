// The result as the picture and the table share it: its pairs, which of them are shown, and what is selected.
import { $ } from "./dom.js";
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

export function selectPoint(key, index) {
  selected.point = key ? { key, index } : null;
  selected.pair = (key && !review.isOld && review.shown.find((pair) => pair[key] === index)) || null;
  refresh();
}

export function selectPair(pair) {
  selected.pair = pair;
  selected.point = !review.isOld && work().a.points[pair.a] ? { key: "a", index: pair.a } : null;
  refresh();
}

let filteredBy = null;

onChange(() => {
  const { input = null, job } = held("jobs", work().jobId) ?? {},
    result = job?.result ?? null;
  if (result !== review.result) {
    review.all = result ? [...result.matches, ...result.transferred] : [];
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
  if (filteredBy !== String([least, kinds])) {
    filteredBy = String([least, kinds]);
    review.shown = review.all.filter((pair) => (pair.confidence ?? 0) >= least && kinds.includes(kindOf(pair)));
    if (!review.shown.includes(selected.pair)) selected.pair = null;
  }
  filters.shown.value = least.toFixed(2);
  if (selected.point && !work()[selected.point.key].points[selected.point.index]) selected.point = null;
});

$("#filters").oninput = refresh;
