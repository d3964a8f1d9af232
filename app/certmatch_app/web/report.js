// A result as a sentence and tables. Labels are the user's text, so only textContent is ever set.

// Rounding a bound up would claim more than was proved.
const floored = (bound) => (bound == null ? "–" : (Math.floor(bound * 1000) / 1000).toFixed(3));
const bounds = (claim) => [claim.p_lower, claim.radius?.joint, claim.radius?.per_point].map(floored);
const named = (index, label) => (label ? `${index} ${label}` : index);
const yesNo = (flag) => (flag ? "yes" : "no");

function fill(id, rows) {
  const body = document.querySelector(`#${id} tbody`);
  body.replaceChildren();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
  }
  body.parentElement.hidden = !rows.length;
}

export function showTables(result) {
  const warnings = (result?.warnings ?? []).map((text) => Object.assign(document.createElement("li"), { textContent: text }));
  document.getElementById("warnings").replaceChildren(...warnings);
  document.getElementById("tables").hidden = !result;
  document.getElementById("trust").textContent = result ? trust(result) : "";
  if (!result) return;
  fill("matches", result.matches.map((m) => [
    named(m.a, m.label_a), named(m.b, m.label_b), yesNo(m.certified), ...bounds(m), floored(m.confidence), yesNo(m.trusted),
    floored(m.exact_radius),
  ]));
  fill("transferred", result.transferred.map((p) => [
    named(p.a, p.label_a), ...p.point_b.map((value) => value.toFixed(1)), floored(p.confidence), yesNo(p.trusted),
  ]));
  fill("subspaces", result.subspaces.map((row) => [row.required_matches, row.similarity, row.count, ...bounds(row)]));
}

function trust({ matches: matched, transferred, related, min_confidence, precision_guarantee: promise }) {
  const matches = [...matched, ...transferred];
  return [
    matches.some((m) => m.confidence != null) &&
      `Trusted: ${matches.filter((m) => m.trusted).length} of ${matches.length}, at a confidence of ${min_confidence} or more.`,
    related != null && `Related: ${floored(related)}.`,
    promise && `Guaranteed: ${promise.precision} of trusted matches are right on pairs like the ${promise.pairs} of ${promise.data}.`,
  ].filter(Boolean).join(" ");
}

export function summary({ certificate, matches, transferred }) {
  if (transferred.length) return `Carried ${transferred.length} points over.`;
  if (!certificate) return `Matched ${matches.length} pairs, with no certificate.`;
  if (!certificate.certified) return `Abstained. ${certificate.reason}`;
  const { joint, per_point } = certificate.radii;
  return `Certified at alpha ${certificate.alpha}: most noisy matches keep ${certificate.required_matches} of these ` +
    `${matches.length} pairs while the points move by ${floored(joint)} px in all, or each by ${floored(per_point)} px.`;
}
