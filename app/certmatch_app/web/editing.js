// What the mouse, fingers and keys do on the pictures.
import { $, fill, say } from "./dom.js";
import { dropStrays } from "./folder-loading.js";
import { review, selected, selectPair, selectPoint } from "./pairs.js";
import { dragged, redraw } from "./picture.js";
import { viewports } from "./viewport.js";
import { accept, changeSide, editPoints, KEYS, onChange, refresh, work } from "./work.js";

const HIT_RADIUS = { mouse: 9, touch: 20 },
  SLIP = { mouse: 3, touch: 8 }; // CSS pixels
const ZOOM_STEP = 1.5,
  PAN_STEP = 40,
  LONG_NUDGE = 10, // pixels of the screen or of the image, whichever are larger
  LINKING_PAIRS = 9;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const tool = () => $("[name=tool]:checked").value;
const distance = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
const between = (one, other) => one.map((value, axis) => other[axis] - value);
const placeOf = (view, event) => [event.clientX - view.settle().rect.x, event.clientY - view.rect.y];
const inWindow = (event) => [event.clientX, event.clientY];
const contentOf = ({ image, points }) => `${image?.id} ${points.join(";")}`;

// Nudges, or the letters of a name, are one step until the user turns to something else, such as Run.
let turns = 0;
for (const type of ["click", "focusout"]) addEventListener(type, () => turns++, true);

/** The index of the point that is nearest to `place` and within `radius`, or -1. */
function nearest(view, points, place, radius) {
  let found = -1;
  points.forEach((point, index) => {
    const apart = point ? distance(view.placeOf(point), place) : Infinity;
    if (apart <= radius) [found, radius] = [index, apart];
  });
  return found;
}

/** The other image follows to the partners of what is in the middle of this one. */
function moved(key) {
  const otherKey = key === "a" ? "b" : "a",
    view = viewports[key],
    other = viewports[otherKey].settle();
  const pairs = review.isOnImages ? review.shown.filter((pair) => pair.point_a) : [];
  if (pairs.length && $("[name=linked]").checked) {
    const middle = view.pointAt(view.middle()),
      end = `point_${key}`;
    const apart = Float64Array.from(pairs, (pair) => distance(pair[end], middle)),
      radius = apart.toSorted().at(Math.min(LINKING_PAIRS, apart.length) - 1);
    const near = pairs.filter((_, index) => apart[index] <= radius);
    other.zoom = view.zoom;
    const ratio = view.scale / other.settle().scale;
    other.lookAt(
      [0, 1].map((axis) => {
        const guesses = near.map((pair) => pair[`point_${otherKey}`][axis] + (middle[axis] - pair[end][axis]) * ratio);
        return guesses.sort((one, another) => one - another)[near.length >> 1];
      }),
    );
  }
  redraw();
}

const slotOf = (key) => $(`#side-${key} [name=slot]`);

/** In the slot of a missing point, or at the end. */
function add(key, point) {
  if (slotOf(key).value === "none")
    return say(`${key}.points`, 'To add a point here, pick it under "Next point to add".', true);
  const { points, labels } = work()[key],
    index = slotOf(key).value ? Number(slotOf(key).value) : points.length;
  editPoints(key, points.toSpliced(index, 1, viewports[key].tidied(point)), labels);
  selectPoint(key, index);
}

function move(key, index, point, gesture) {
  const { points, labels } = work()[key];
  editPoints(key, points.with(index, viewports[key].tidied(point)), labels, gesture);
}

// The other points keep their numbers, and the next click puts this one back.
function remove() {
  const { key, index } = selected.point,
    { points, labels, estimates, file } = work()[key],
    leavesNoSlot = index === points.length - 1 && !labels?.[index] && !estimates && index >= (file?.names?.length ?? 0);
  editPoints(key, leavesNoSlot ? points.slice(0, -1) : points.with(index, null), labels);
  selectPoint(null);
  $("[name=tool][value=add]").click();
  slotOf(key).value = leavesNoSlot ? "" : index;
  if (index >= work().folder?.labels.declared) dropStrays();
}

function click(key, place, radius) {
  const view = viewports[key],
    pairs = review.isOnImages ? review.shown : [];
  if (tool() === "add" && view.holds(view.pointAt(place))) return add(key, view.pointAt(place));
  const pair =
    pairs[
      nearest(
        view,
        pairs.map((one) => one[`point_${key}`]),
        place,
        radius,
      )
    ];
  if (pair) selectPair(pair, key);
  else selectPoint(null);
}

function watchPointers(key) {
  const view = viewports[key],
    { pane } = view,
    fingers = new Map();
  let press = null;
  pane.onpointerdown = (event) => {
    if (!work()[key].image || event.button > 1) return;
    const place = placeOf(view, event),
      kind = event.pointerType === "touch" ? "touch" : "mouse";
    pane.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, place);
    const isPlain = fingers.size === 1 && event.button === 0,
      isBox = isPlain && tool() === "box";
    const touched = isPlain && !isBox ? nearest(view, work()[key].points, place, HIT_RADIUS[kind]) : -1;
    // A finger that lands near a point may mean to scroll, so it drags only one that was tapped before.
    const own = selected.point?.key === key && work()[key].points[selected.point.index],
      isOnOwn = touched >= 0 && own && distance(view.placeOf(own), place) <= HIT_RADIUS[kind];
    const index = kind === "mouse" ? touched : isOnOwn ? selected.point.index : -1;
    press = {
      start: inWindow(event),
      place,
      kind,
      index,
      touched,
      isBox,
      hasMoved: !isPlain,
      content: contentOf(work()[key]),
    };
    dragged.now = null;
    pane.focus({ preventScroll: true }); // which a drag by a finger would leave in the name's field
    if (index >= 0) selectPoint(key, index);
  };
  // Delete, Undo or a result may change what is held.
  onChange(() => {
    if (!press || press.content === contentOf(work()[key])) return;
    dragged.now = press = null;
    fingers.clear();
  });
  pane.onpointermove = (event) => {
    const place = placeOf(view, event),
      before = fingers.get(event.pointerId);
    if (!before || !press)
      return pane.classList.toggle(
        "on-point",
        tool() !== "box" && nearest(view, work()[key].points, place, HIT_RADIUS.mouse) >= 0,
      );
    // A page that moves under a resting pointer makes no drag.
    if (!(press.hasMoved ||= distance(inWindow(event), press.start) > SLIP[press.kind])) return;
    fingers.set(event.pointerId, place);
    const [other] = [...fingers].filter(([id]) => id !== event.pointerId).map(([, at]) => at);
    if (press.isBox) {
      const [from, to] = [press.place, place].map((at) => view.tidied(view.pointAt(at).map(Math.round)));
      dragged.now = {
        key,
        box: [Math.min, Math.max].flatMap((end) => [0, 1].map((axis) => end(from[axis], to[axis]))),
      };
    } else if (press.index >= 0) {
      const point = work()[key].points[press.index],
        shift = between(press.place, place);
      dragged.now = {
        key,
        index: press.index,
        point: view.tidied(point.map((value, axis) => value + shift[axis] / view.scale)),
      };
    } else {
      if (other) view.zoomBy(distance(place, other) / (distance(before, other) || 1), other);
      else view.panBy(between(before, place));
      moved(key);
    }
    redraw();
  };
  pane.onpointerup = pane.onpointercancel = (event) => {
    if (!fingers.delete(event.pointerId) || fingers.size) return;
    const { point, index, box } = dragged.now ?? {},
      ended = press;
    dragged.now = press = null;
    redraw();
    if (event.type === "pointercancel") return;
    if (point) move(key, index, point);
    else if (box && Math.min(box[2] - box[0], box[3] - box[1]) >= 2) changeSide(key, { box });
    else if (!ended.hasMoved && ended.touched >= 0) selectPoint(key, ended.touched);
    else if (!ended.hasMoved) click(key, ended.place, HIT_RADIUS[ended.kind]);
  };
  // The click that follows a tap would press whatever has just appeared under the finger.
  pane.addEventListener("touchend", (event) => work()[key].image && event.cancelable && event.preventDefault());
  // One finger scrolls the page, unless it has something to do here.
  pane.addEventListener(
    "touchmove",
    (event) => {
      if (press && (press.isBox || press.index >= 0 || view.zoom > 1 || fingers.size > 1) && event.cancelable)
        event.preventDefault();
    },
    { passive: false },
  );
  pane.addEventListener(
    "wheel",
    (event) => {
      const isMeant =
        event.ctrlKey || view.zoom > 1 || (event.deltaY < 0 && (scrollY === 0 || document.activeElement === pane));
      if (!work()[key].image || !isMeant) return;
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
      view.settle().zoomBy(ZOOM_STEP ** (-Math.max(Math.min(pixels, 200), -200) / 150), placeOf(view, event));
      moved(key);
    },
    { passive: false },
  );
}

function stepThrough(key, direction) {
  const { points } = work()[key],
    present = [...points.keys()].filter((index) => points[index]);
  const at = selected.point?.key === key ? present.indexOf(selected.point.index) : Math.min(-direction, 0);
  const index = present.at((at + direction) % present.length);
  if (index !== undefined) selectPoint(key, index);
}

function pressKey(key, event) {
  const view = viewports[key].settle(),
    index = selected.point?.key === key ? selected.point.index : null;
  if (!work()[key].image || event.target !== view.pane || event.ctrlKey || event.metaKey || event.altKey) return;
  const zoom = (factor) => () => (view.zoomBy(factor), moved(key)),
    erase = () => index !== null && remove();
  const arrow = () => {
    const shift = (length) => ARROWS[event.key].map((sign) => sign * length);
    if (index === null) return (view.panBy(shift(-PAN_STEP)), moved(key));
    const step = shift(event.shiftKey ? Math.round(LONG_NUDGE / Math.min(view.scale, 1)) : 1),
      point = work()[key].points[index].map((value, axis) => value + step[axis]);
    move(key, index, point, `nudge ${key} ${index} ${turns}`);
  };
  const action =
    event.key in ARROWS
      ? arrow
      : {
          enter: () => ($("[name=tool][value=add]").click(), add(key, view.pointAt(view.middle()))),
          a: () => work()[key].estimates?.[index] && accept(key, index),
          n: () => stepThrough(key, 1),
          p: () => stepThrough(key, -1),
          delete: erase,
          backspace: erase,
          escape: () => selectPoint(null),
          "+": zoom(ZOOM_STEP),
          "=": zoom(ZOOM_STEP),
          "-": zoom(1 / ZOOM_STEP),
          0: zoom(0),
        }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

let inSight = [];

/** What was selected or nudged comes into view. */
function followSelection() {
  const own = selected.point && work()[selected.point.key].points[selected.point.index];
  const points = KEYS.map((key) =>
    selected.point?.key === key ? own : review.isOnImages && selected.pair?.[`point_${key}`],
  );
  KEYS.forEach((key, side) => {
    if (points[side] && points[side] !== inSight[side] && !viewports[key].settle().shows(points[side]))
      viewports[key].lookAt(points[side]);
  });
  inSight = points;
  $("#selection").disabled = !own;
  if (!own) {
    $("#selection output").value = "no point is selected";
    $("#name").value = "";
    return;
  }
  const { key, index } = selected.point;
  $("#selection output").value = `${key} ${index} at ${own.map((value) => value.toFixed(1)).join(", ")}`;
  $("#accept").disabled = !work()[key].estimates?.[index];
  fill($("#name"), work()[key].labels?.[index] ?? "");
}

for (const key of KEYS) {
  watchPointers(key);
  slotOf(key).onchange = ({ target }) => {
    target.wasPicked = true;
    $(`[name=tool][value=${target.value === "none" ? "select" : "add"}]`).click();
  };
  viewports[key].pane.onkeydown = (event) => pressKey(key, event);
}
for (const [id, factor] of [
  ["#zoom-in", ZOOM_STEP],
  ["#zoom-out", 1 / ZOOM_STEP],
  ["#fit", 0],
]) {
  $(id).onclick = () => {
    KEYS.forEach((key, side) =>
      viewports[key].settle().zoomBy(factor, inSight[side] ? viewports[key].placeOf(inSight[side]) : undefined),
    );
    redraw();
  };
}
$("#delete").onclick = remove;
$("#accept").onclick = () => accept(selected.point.key, selected.point.index);
// As it is typed, since a click on another point would come before the field's `change`.
$("#name").oninput = () => {
  const { key, index } = selected.point,
    { points, labels } = work()[key];
  editPoints(
    key,
    points,
    (labels ?? points.map(() => null)).with(index, $("#name").value.toWellFormed().trim() || null),
    `name ${key} ${index} ${turns}`,
  );
};
$("#name").onblur = () => setTimeout(followSelection);
document.body.dataset.tool = tool();
$("#tools .choice").onchange = () => ((document.body.dataset.tool = tool()), refresh());
onChange(followSelection);
