// Both images with their points and matches, on one canvas that lies over the two panes.
import { $, counted } from "./dom.js";
import { needsReview } from "./labels.js";
import { kindOf, review, selected } from "./pairs.js";
import { recall } from "./storage.js";
import { viewports } from "./viewport.js";
import { KEYS, onChange, work } from "./work.js";

const MOST_LINES = 60,
  DENSE_LINES = 30,
  MOST_NAMES = 80; // more would hide the picture
const MOST_CIRCLES = 400;
const DASHES = { neither: [2, 4], certified: [9, 5], trusted: [] };
const PROVED = "#2ee6a8",
  UNPROVED = "#ff5ce1";
const NAME_HEIGHT = 13;
const canvas = $("#stage canvas"),
  pen = canvas.getContext("2d"),
  filters = $("#filters").elements;
const colours = Object.fromEntries(
  Object.keys(DASHES).map((kind) => [kind, getComputedStyle(canvas).getPropertyValue(`--${kind}`)]),
);
const pictures = {};
let isDue = false;

/** A point or a box while it is dragged: {key, index, point} or {key, box}. */
export const dragged = { now: null };

export function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function pictureOf(key) {
  const { id } = work()[key].image;
  if (pictures[key]?.id !== id) {
    const picture = (pictures[key] = Object.assign(new Image(), { id, onload: redraw }));
    recall("files", id).then((stored) => stored && (picture.src = stored.url));
  }
  return pictures[key].naturalWidth ? pictures[key] : null;
}

/** With a dark edge, so that it shows on any picture. */
function stroke(trace, colour, width = 1.5, dashes = []) {
  pen.beginPath();
  trace();
  pen.setLineDash(dashes);
  for (const [strokeStyle, lineWidth] of [
    ["#000a", width + 1.5],
    [colour, width],
  ])
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  pen.setLineDash([]);
}

function circle([x, y], radius) {
  pen.moveTo(x + radius, y);
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

// Thousands are squares on whole pixels, which are many times quicker to fill than circles.
function dots(places, colour, count) {
  if (count > MOST_CIRCLES) {
    const side = count > 5 * MOST_CIRCLES ? 2 : 3;
    pen.fillStyle = colour;
    for (const [x, y] of places) pen.fillRect(Math.round(x - side / 2), Math.round(y - side / 2), side, side);
    return;
  }
  Object.assign(pen, { fillStyle: colour, strokeStyle: "#000b", lineWidth: 0.8 });
  for (const place of places) {
    pen.beginPath();
    circle(place, 3.2);
    pen.fill();
    pen.stroke();
  }
}

function cross([x, y], radius) {
  for (const sign of [1, -1]) {
    pen.moveTo(x - radius, y - sign * radius);
    pen.lineTo(x + radius, y + sign * radius);
  }
}

function asDragged(key) {
  const { points, box } = work()[key],
    drag = dragged.now?.key === key ? dragged.now : {};
  return { points: drag.point ? points.with(drag.index, drag.point) : points, box: drag.box ?? box };
}

function drawSide(key, pairs, lined, radius) {
  const view = viewports[key],
    { points, box } = asDragged(key),
    picture = pictureOf(key),
    places = view.placesOf;
  if (picture) {
    pen.imageSmoothingEnabled = view.scale * view.size[0] < 4 * picture.naturalWidth;
    pen.drawImage(picture, ...view.origin, ...view.size.map((length) => length * view.scale));
  }
  if (box)
    stroke(
      () => pen.rect(...view.placeOf(box), (box[2] - box[0]) * view.scale, (box[3] - box[1]) * view.scale),
      "white",
      1.5,
      [6, 3],
    );

  const ownPlaces = places(points),
    kinds = Object.keys(DASHES),
    end = `point_${key}`;
  const ends = kinds.map((kind) => places(pairs.filter((pair) => kindOf(pair) === kind).map((pair) => pair[end])));
  const unmatched = review.isOnImages && filters.unmatched.checked ? places(review.unmatched[key]) : [];
  const count = Math.max(
    ownPlaces.length,
    ends.reduce((sum, some) => sum + some.length, unmatched.length),
  );
  if (count > MOST_CIRCLES) Object.assign(pen, { fillStyle: "#0005" }).fillRect(0, 0, ...view.room); // squares have no dark edge
  const covered = new Set(review.isOld ? [] : pairs.map((pair) => pair[key]));
  dots(places(points.filter((_, index) => !covered.has(index))), "white", count);
  pen.globalAlpha = review.isOld ? 0.35 : 1;
  if (count > MOST_CIRCLES) {
    Object.assign(pen, { strokeStyle: "white", lineWidth: 0.8 });
    for (const place of unmatched) {
      pen.beginPath();
      cross(place, 2.5);
      pen.stroke();
    }
  } else {
    for (const place of unmatched) stroke(() => cross(place, 5), "white");
  }
  kinds.forEach((kind, index) => dots(ends[index], colours[kind], count));
  if (review.result?.proved != null && !review.isOld) drawStatedErrors(key, pairs);
  else if (radius < Infinity && !review.isOld)
    for (const pair of lined)
      if (pair.radius) stroke(() => circle(view.placeOf(pair[end]), radius * view.scale), "white", 0.8);
  pen.globalAlpha = 1;
  if (ownPlaces.length <= MOST_CIRCLES) drawErrors(key, points);
}

function drawStatedErrors(key, pairs) {
  const view = viewports[key],
    error = review.result.provenance[key].max_error;
  for (const pair of pairs.filter((one) => view.shows(one[`point_${key}`]))) {
    const trace = () => circle(view.placeOf(pair[`point_${key}`]), (error?.[pair[key]] ?? error ?? 0) * view.scale);
    stroke(trace, pair.proved ? PROVED : UNPROVED, 2, pair.proved ? [] : [4, 3]);
  }
}

/** Around each transferred point its error radius, dashed if the point is doubtful. */
function drawErrors(key, points) {
  const side = work()[key],
    view = viewports[key];
  side.estimates?.forEach((estimate, index) => {
    if (!estimate?.error_radius || !view.shows(points[index])) return;
    const trace = () => circle(view.placeOf(points[index]), estimate.error_radius * view.scale);
    if (needsReview(side, index)) stroke(trace, colours.neither, 1.2, [4, 3]);
    else stroke(trace, colours.trusted, 1.2);
  });
}

/** The corner of a name beside its point at which it covers no earlier one, if there is any. */
function freeCorner(view, [x, y], width, taken) {
  const corners = [-6, 16, -19, 29].flatMap((down) => [x + 7, x - 7 - width].map((left) => [left, y + down]));
  return corners.find(
    ([left, base]) =>
      left >= 0 &&
      left + width <= view.room[0] &&
      base >= NAME_HEIGHT &&
      base <= view.room[1] &&
      taken.every((other) => left > other.right || left + width < other.left || Math.abs(base - other.base) >= NAME_HEIGHT),
  );
}

function drawNames(key) {
  const view = viewports[key],
    { points } = asDragged(key),
    { labels } = work()[key],
    isNamed = view.placesOf(points).length <= MOST_NAMES;
  pen.globalAlpha = 1;
  Object.assign(pen, {
    font: "12px system-ui",
    fillStyle: "white",
    strokeStyle: "black",
    lineWidth: 3,
    lineJoin: "round",
  });
  const chosen = selected.point?.key === key ? [selected.point.index] : [],
    taken = [];
  for (const index of new Set([...chosen, ...(isNamed ? points.keys() : [])])) {
    if (!view.shows(points[index])) continue;
    const text = `${index} ${labels?.[index]?.slice(0, 20) ?? ""}`.trim() + (needsReview(work()[key], index) ? " ?" : ""),
      { width } = pen.measureText(text),
      [left, base] = freeCorner(view, view.placeOf(points[index]), width, taken) ?? [];
    if (left === undefined) continue; // zooming makes room
    taken.push({ left, right: left + width, base });
    pen.strokeText(text, left, base);
    pen.fillText(text, left, base);
  }
  const marked = [
    selected.point?.key === key && points[selected.point.index],
    review.isOnImages && selected.pair?.[`point_${key}`],
  ];
  for (const place of view.placesOf(marked)) stroke(() => circle(place, 10), "#ff5ce1", 2.5);
}

function draw() {
  isDue = false;
  const stage = canvas.getBoundingClientRect(),
    ratio = devicePixelRatio;
  Object.assign(canvas, { width: Math.round(stage.width * ratio), height: Math.round(stage.height * ratio) });
  pen.scale(ratio, ratio);
  const corners = Object.fromEntries(
    KEYS.map((key) => [key, [viewports[key].settle().rect.x - stage.x, viewports[key].rect.y - stage.y]]),
  );
  const isInView = (pair) => viewports.a.shows(pair.point_a) && viewports.b.shows(pair.point_b);
  const pairs = review.isOnImages ? review.shown : [],
    inView = pairs.filter(isInView);
  const every = inView.length > MOST_LINES ? Math.ceil(inView.length / DENSE_LINES) : 1,
    lined = inView.filter((_, index) => index % every === 0);
  // A match's radius bounds the moves of all points, so only the smallest serves every circle at once.
  const radius = review.all.reduce((least, pair) => Math.min(least, pair.radius?.per_point ?? Infinity), Infinity);
  const inEachPane = (paint) =>
    KEYS.filter((key) => work()[key].image).forEach((key) => {
      pen.save();
      pen.translate(...corners[key]);
      pen.beginPath();
      pen.roundRect(0, 0, ...viewports[key].room, 6);
      pen.clip();
      paint(key);
      pen.restore();
    });
  inEachPane((key) => drawSide(key, pairs, lined, radius));
  const line = (pair) => () =>
    KEYS.forEach((key) =>
      pen.lineTo(...viewports[key].placeOf(pair[`point_${key}`]).map((value, axis) => value + corners[key][axis])),
    );
  pen.globalAlpha = review.isOld || selected.pair ? 0.3 : 1;
  for (const pair of lined) stroke(line(pair), colours[kindOf(pair)], 1.4, DASHES[kindOf(pair)]);
  pen.globalAlpha = review.isOld ? 0.3 : 1;
  if (inView.includes(selected.pair))
    stroke(line(selected.pair), colours[kindOf(selected.pair)], 3, DASHES[kindOf(selected.pair)]);
  inEachPane(drawNames);

  $("#drawn").textContent = !review.isOnImages
    ? "Not drawn, since it is of other images."
    : [
        lined.length < pairs.length &&
          `Lines join ${lined.length} of ${counted(pairs.length, "pair")}; zoom or select to see others.`,
        review.isOld
          ? ""
          : review.result.proved != null
            ? "A circle is the stated error, to scale: green if the pair is proved, and dashed pink if not."
            : review.result.transferred.length
              ? 'A circle is the error radius, to scale. A dashed one and a "?" mark a point to check: drag it into place.'
              : radius < Infinity && "A white circle is the smallest per-point radius, to scale.",
      ]
        .filter(Boolean)
        .join(" ");
}

onChange(redraw);
new ResizeObserver(redraw).observe($("#stage"));
