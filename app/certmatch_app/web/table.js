// The table of pairs, a page at a time. Its selected row is the picture's selected pair.
import { $, element } from "./dom.js";
import { review, selected, selectPair } from "./pairs.js";
import { ceiled, floored } from "./report.js";
import { onChange } from "./work.js";

const PAGE = 100;
const TERMS = {
  confidence: "the probability that the pair is right, within the tolerance where there is one.",
  trusted: "confident, and also certified and proved where those were asked for. Act on these.",
  proved: "no move of the points within the stated error can change this pair.",
  "exact radius, px": "while every point moves by less than this, the pair certainly stays.",
  "error radius, px": "the true point lies within this nine times in ten.",
  certified: "the pair survived random noise on the input. It is stable, and may still be wrong.",
  "p lower": "it survives at least this share of all such noise.",
  "joint radius": "how far all pixel values may change in all, while the pair survives most noise.",
  "joint radius, px": "how far all points may move in all, while the pair survives most noise.",
  "per point, px": "the same, shared evenly among the points.",
  "drift, px": "the most that the point on b moves if its point on a moves by one pixel.",
};
const body = $("#matches tbody");
let order = { title: "a", sign: 1 },
  rows = [],
  first = 0,
  drawn = {};

const column = (title, value, text = (pair) => floored(value(pair))) => ({ title, value, text });
const place = (point) => point.map((value) => value.toFixed(1)).join(", ");
const flag = (name) =>
  column(
    name,
    (pair) => pair[name],
    (pair) => (pair[name] ? "yes" : "no"),
  );

const upper = (title, name) =>
  column(
    title,
    (pair) => pair[name],
    (pair) => ceiled(pair[name]),
  );

// A result that this browser kept from release 0.3 has no codes.
const whyNot = ({ distrust }) => (distrust ? `no: ${distrust.replaceAll("_", " ")}` : "no");

function boundsOf({ noise }) {
  const joint = column(noise?.on === "pixels" ? "joint radius" : "joint radius, px", (claim) => claim.radius?.joint);
  return [column("p lower", (claim) => claim.p_lower), joint, column("per point, px", (claim) => claim.radius?.per_point)];
}

function columnsOf(result) {
  // Where the service found or placed a point, the user has no list for its number to refer to.
  const end = (key) =>
    result.detected || (key === "b" && result.transferred.length)
      ? column(
          key,
          (pair) => pair[`point_${key}`][0],
          (pair) => place(pair[`point_${key}`]),
        )
      : column(
          key,
          (pair) => pair[key],
          (pair) => `${pair[key]} ${pair[`label_${key}`] ?? ""}`.trim(),
        );
  const figures = [
    column("confidence", (pair) => pair.confidence),
    column(
      "trusted",
      (pair) => pair.trusted,
      (pair) => (pair.isCorrected ? "set by you" : pair.trusted ? "yes" : whyNot(pair)),
    ),
    flag("proved"),
    column("exact radius, px", (pair) => pair.exact_radius),
    upper("error radius, px", "error_radius"),
    ...(result.certificate ? [flag("certified"), ...boundsOf(result)] : []),
    upper("drift, px", "drift"),
  ];
  return [end("a"), end("b"), ...figures.filter(({ value }) => review.all.some((pair) => value(pair) != null))];
}

const rowOf = (columns, claim) => element("tr", {}, ...columns.map(({ text }) => element("td", {}, text(claim))));

function heading({ title }) {
  const onclick = () => {
    order = { title, sign: order.title === title ? -order.sign : 1 };
    render();
    [...document.querySelectorAll("#matches th button")].find((button) => button.textContent === title).focus();
  };
  const ariaSort = order.title === title ? (order.sign > 0 ? "ascending" : "descending") : null;
  return element("th", { ariaSort }, element("button", { onclick, title: TERMS[title] ?? "" }, title));
}

function drawSubspaces(result) {
  const whole = (title, name) => column(title, null, (claim) => String(claim[name]));
  const columns = [
    whole("pairs kept", "required_matches"),
    whole("similarity", "similarity"),
    whole("samples", "count"),
    ...boundsOf(result),
  ];
  $("#subspaces").hidden = !result.subspaces.length;
  $("#subspaces thead").replaceChildren(element("tr", {}, ...columns.map(({ title }) => element("th", {}, title))));
  $("#subspaces tbody").replaceChildren(...result.subspaces.map((claim) => rowOf(columns, claim)));
}

function render() {
  const { result, shown, all } = review;
  if (!result) return;
  const columns = columnsOf(result),
    isSorted = shown === drawn.shown && order === drawn.order,
    isNewPair = selected.pair !== drawn.pair;
  if (result !== drawn.result) drawSubspaces(result);
  if (!isSorted) {
    const { value } = columns.find(({ title }) => title === order.title) ?? columns[0];
    rows = shown.toSorted((one, other) => order.sign * ((value(one) ?? -1) - (value(other) ?? -1)));
    first = 0;
    $("#matches thead").replaceChildren(element("tr", {}, ...columns.map(heading)));
    const explained = columns.filter(({ title }) => title in TERMS);
    $("#terms").replaceChildren(
      ...explained.flatMap(({ title }) => [
        element("dt", {}, `${title.replace(", px", "")}:`),
        element("dd", {}, TERMS[title]),
      ]),
    );
  }
  const at = rows.indexOf(selected.pair),
    hadFocus = body.contains(document.activeElement);
  if (at >= 0 && isNewPair) first = at - (at % PAGE);
  if (!isSorted || first !== drawn.first) {
    body.replaceChildren(
      ...rows
        .slice(first, first + PAGE)
        .map((pair) => Object.assign(rowOf(columns, pair), { onclick: () => selectPair(pair) })),
    );
    body.closest(".scroll").scrollTop = 0;
  }
  const current = body.rows[at - first];
  for (const row of body.rows)
    Object.assign(row, { ariaSelected: String(row === current), tabIndex: row === (current ?? body.rows[0]) ? 0 : -1 });
  if (current && isNewPair) bringIntoView(current, hadFocus);
  $("#rows").value =
    (rows.length ? `${first + 1}–${Math.min(first + PAGE, rows.length)} of ${rows.length}` : "none") +
    (rows.length < all.length ? `; the filters hide ${all.length - rows.length}` : "");
  $("#earlier").disabled = first === 0;
  $("#later").disabled = first + PAGE >= rows.length;
  drawn = { result, shown, order, first, pair: selected.pair };
}

// Within the table alone: the page must not move under a pointer that is on the picture.
function bringIntoView(row, takesFocus) {
  const frame = row.closest(".scroll"),
    top = row.offsetTop - frame.scrollTop;
  if (top < row.offsetHeight || top + row.offsetHeight > frame.clientHeight)
    frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
  if (takesFocus) row.focus({ preventScroll: true });
}

body.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key],
    pair = rows[first + event.target.sectionRowIndex + step];
  if (step !== undefined) event.preventDefault();
  if (pair) selectPair(pair);
};
for (const [id, step] of [
  ["#earlier", -PAGE],
  ["#later", PAGE],
]) {
  $(id).onclick = () => {
    first += step;
    render();
  };
}
onChange(render);
