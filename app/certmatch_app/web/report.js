// A result in sentences. All of it comes from the result, and nothing from the settings as they are now.
import { $, counted, element } from "./dom.js";
import { review } from "./pairs.js";
import { plainly } from "./service.js";
import { isSameInput, KEYS, objectOn, onChange, work } from "./work.js";

// Rounding a bound up would claim more than was proved.
export const floored = (bound) => (bound == null ? "–" : (Math.floor(bound * 1000 + 1e-9) / 1000).toFixed(3));

export const ceiled = (bound) => (bound == null ? "–" : (Math.ceil(bound * 1000 - 1e-9) / 1000).toFixed(3));

function stability({ certificate, matches, transferred, noise }) {
  const isTrusted = matches.some((match) => match.trusted);
  if (transferred.length) return `Transferred ${counted(transferred.length, "point")}. These get no certificate.`;
  if (!certificate) return `Matched ${counted(matches.length, "pair")}, with no certificate.`;
  if (!certificate.certified)
    return `${isTrusted ? "As a whole, it is not certified" : "Abstained"}. ${plainly(certificate.reason)}`;
  const isJudged = matches.some((match) => match.confidence != null);
  const { joint, per_point } = certificate.radii;
  const within =
    noise.on === "pixels"
      ? `the pixel values change by ${floored(joint)} in all`
      : `the points move by ${floored(joint)} px in all, or each by ${floored(per_point)} px`;
  return (
    `${isJudged && !isTrusted ? "Stable, but not trusted," : "Certified"} at alpha ${certificate.alpha}: most noisy matches keep ${certificate.required_matches} of these ${matches.length} pairs while ${within}.` +
    (certificate.target_met === false ? ` That falls short of the target radius, ${certificate.target_radius}.` : "")
  );
}

function trust(result) {
  const { related, same_scene, min_confidence, precision_guarantee: promise, unmatched } = result,
    all = [...result.matches, ...result.transferred],
    reasons = all.map((pair) => pair.distrust);
  const despite = (reason, cause) => {
    const count = reasons.filter((one) => one === reason).length;
    return count > 0 && `${count} more ${count === 1 ? "is" : "are"} confident, but ${cause}.`;
  };
  return [
    all.some((pair) => pair.confidence != null) &&
      `Trusted: ${all.filter((pair) => pair.trusted).length} of ${all.length}, at a confidence of ${min_confidence} or more.`,
    despite("not_certified", "changed partner under noise"),
    despite("not_proved", "could change partner within the stated error"),
    unmatched.a.length + unmatched.b.length > 0 && `Unmatched: ${unmatched.a.length} on a, ${unmatched.b.length} on b.`,
    related != null && `The chance that they show one scene or one kind of thing: ${floored(related)}.`,
    same_scene != null && `That of one scene: ${floored(same_scene)}.`,
    promise &&
      `Guaranteed: ${promise.precision} of trusted matches are right on pairs like the ${promise.pairs} of ${promise.data}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function provenance({ provenance: { model, seed }, noise, certificate }) {
  const sigmas = noise && [...new Set(noise.sigma.map((sigma) => +sigma.toPrecision(4)))].join(" and ");
  const sampling = noise
    ? [
        `sigma ${sigmas} ${noise.on === "pixels" ? "on pixel values" : "px"}`,
        counted(certificate.samples, "sample"),
        `seed ${seed}`,
      ]
    : ["no noise"];
  return [`Model ${model}`, ...sampling].join(" · ");
}

let shown = null,
  isAwaited = false; // the user has pressed Run, and nothing since
$("#options").addEventListener("submit", () => (isAwaited = true));
addEventListener("pointerdown", () => (isAwaited = false));

onChange(() => {
  const { result, isOld } = review;
  $("#result").hidden = !result;
  $("#old").hidden = !isOld;
  // A folder's points and boxes go back by Undo alone.
  $("#restore").disabled =
    isOld &&
    Boolean(objectOn(review.input.b)) &&
    isSameInput({ ...review.input, a: work().a, b: work().b }, work()) &&
    KEYS.every((key) => review.input[key].key === work()[key].key);
  if (!result || result === shown) return;
  shown = result;
  if (!isOld) $("[name=tool][value=select]").click(); // so that a stray click adds no point
  $("#summary").textContent = result.summary ? plainly(result.summary) : "";
  $("#status").textContent = stability(result);
  $("#trust").textContent = trust(result);
  $("#provenance").textContent = provenance(result);
  $("#warnings").replaceChildren(...result.warnings.map((text) => element("li", {}, plainly(text))));
  // On a small screen it would arrive out of sight.
  if (isAwaited && matchMedia("(max-width: 760px)").matches) $("#summary").scrollIntoView({ block: "nearest" });
  isAwaited = false;
});
