// Results, points and requests, out of the page.
import { $, element, reported } from "./dom.js";
import { planned } from "./estimates.js";
import { review } from "./pairs.js";
import { asCurl, asPython, pathsOf } from "./request.js";
import { jobPicture } from "./service.js";
import { troubleOf } from "./sides.js";
import { KEYS, objectOn, work } from "./work.js";

// A spreadsheet would run a label such as =1+1, also after a separator that it takes for its own.
const FORMULA_START = /(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])/g;
const COLUMNS = {
  a: (pair) => pair.a,
  b: (pair) => pair.b,
  label_a: (pair) => pair.label_a,
  label_b: (pair) => pair.label_b,
  x_a: (pair) => pair.point_a?.[0],
  y_a: (pair) => pair.point_a?.[1],
  x_b: (pair) => pair.point_b[0],
  y_b: (pair) => pair.point_b[1],
  confidence: (pair) => pair.confidence,
  trusted: (pair) => pair.trusted,
  certified: (pair) => pair.certified,
  p_lower: (pair) => pair.p_lower,
  joint_radius: (pair) => pair.radius?.joint,
  per_point_radius: (pair) => pair.radius?.per_point,
  exact_radius: (pair) => pair.exact_radius,
  drift: (pair) => pair.drift,
  proved: (pair) => pair.proved,
  error_radius: (pair) => pair.error_radius,
  corrected: (pair) => pair.isCorrected,
};

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const stem = (image) => image.name.replace(/\.\w+$/, "");
export const resultName = (ending) => `${stem(review.input.a.image)}-${stem(review.input.b.image)}.${ending}`;

const cell = (value) =>
  typeof value === "string" ? `"${value.replace(FORMULA_START, "$1'").replaceAll('"', '""')}"` : (value ?? "");

/** The side's own points or, where it has none, those that the result found there. */
export function pointsToSave(key) {
  const { points, labels, estimates } = work()[key],
    { result, isOnImages } = review;
  if (points.some(Boolean)) return { keypoints: points, labels, ...(estimates?.some(Boolean) && { estimates }) };
  return isOnImages && result.detected?.[key].length ? { keypoints: result.detected[key] } : null;
}

/** Points that do not fit this image are saved for the one that they were placed on. */
export function savePoints(key) {
  const { image, box, misfit } = work()[key];
  const [width, height] = misfit?.placedOn ?? image.size,
    name = `${stem(misfit?.name ? misfit : image)}.points.json`;
  download(name, JSON.stringify({ ...pointsToSave(key), box, width, height }));
}

async function copy(write) {
  if (!KEYS.every((key) => work()[key].image)) throw new Error("Choose both images first.");
  const trouble = KEYS.map((key) => troubleOf(work()[key])).find(Boolean);
  if (trouble) throw new Error(trouble.text);
  // With the seed of the result that is shown, the request gives that result again.
  const seed = review.result && !review.isOld && { seed: review.result.provenance.seed };
  const plan = objectOn(work().b) && (await planned());
  const input = { ...work(), options: { ...work().options, ...seed }, plan: plan?.templates.length ? plan : null },
    text = write(input),
    apart = Object.values(pathsOf(input)).filter((path) => /^(a|b|templates\.\d+)\//.test(path));
  $("#request textarea").value = text;
  const isCopied = await navigator.clipboard?.writeText(text).then(
    () => true,
    () => false,
  );
  $("#request p").textContent =
    `${isCopied ? "Copied." : "Copy this."} Run it in the folder that holds the images.` +
    (apart.length ? ` Some have the same name, so put them at ${apart.join(" and ")}.` : "");
  $("#request").showModal();
  $("#request textarea").select();
}

$("#save-json").onclick = () => {
  const { result, all } = review,
    asSaved = ({ b, isCorrected, ...pair }) => (isCorrected ? { ...pair, confidence: 1, corrected: true } : pair);
  const transferred = result.transferred.length ? all.map(asSaved) : [];
  download(resultName("json"), JSON.stringify({ ...result, transferred }, null, 1));
};
$("#save-csv").onclick = () => {
  const rows = [Object.keys(COLUMNS), ...review.all.map((pair) => Object.values(COLUMNS).map((value) => cell(value(pair))))];
  download(resultName("csv"), `\ufeff${rows.join("\r\n")}\r\n`); // without the mark, Excel misreads UTF-8
};
$("#save-overlay").onclick = reported("save", async () =>
  download(resultName("png"), await jobPicture("save", work().jobId, "overlay")),
);
$("#copy-curl").onclick = reported("run", () => copy(asCurl));
$("#copy-python").onclick = reported("run", () => copy(asPython));
