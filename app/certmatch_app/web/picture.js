// Both images side by side in one SVG, each scaled to the same width.
const WIDTH = 490, GAP = 20, TALLEST = 520, EMPTY_HEIGHT = 300;
const MOST_LINES = 200, DENSE_LINES = 40; // more lines or numbers would hide the picture

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const scale = (side) => Math.min(WIDTH / side.width, TALLEST / side.height);
const left = (side) => (side.key === "a" ? 0 : WIDTH + GAP);
const place = (side, [x, y]) => [left(side) + x * scale(side), y * scale(side)];

export function draw(svg, sides, result, onPoint) {
  const height = Math.max(...sides.map((side) => (side.image ? side.height * scale(side) : EMPTY_HEIGHT)));
  svg.setAttribute("viewBox", `0 0 ${2 * WIDTH + GAP} ${height}`);
  svg.replaceChildren();
  for (const side of sides) {
    if (side.image) {
      drawSide(svg, side, onPoint);
    } else {
      add(svg, "rect", { class: "empty", x: left(side), width: WIDTH, height, rx: 6 });
      const hint = `Drop image ${side.key} here, then click its points or drop their file`;
      add(svg, "text", { class: "hint", x: left(side) + WIDTH / 2, y: height / 2 }, hint);
    }
  }
  const matches = result?.matches ?? [];
  // A match's radius bounds the moves of all points, so only the smallest serves every circle at once.
  const radius = Math.min(...matches.map((match) => match.radius?.per_point ?? Infinity));
  const pairs = [...matches, ...(result?.transferred ?? [])];
  const every = pairs.length > MOST_LINES ? Math.ceil(pairs.length / DENSE_LINES) : 1;
  for (const [index, match] of pairs.entries()) {
    const ends = sides.map((side) => place(side, match[`point_${side.key}`]));
    ends.forEach(([cx, cy], i) => sides[i].keypoints.length || add(svg, "circle", { class: "point", cx, cy, r: 1.6 }));
    if (index % every) continue;
    const [[x1, y1], [x2, y2]] = ends;
    add(svg, "line", { class: match.trusted ? "trusted" : match.certified ? "certified" : "uncertified", x1, y1, x2, y2 });
    if (!match.radius) continue;
    ends.forEach(([cx, cy], i) => add(svg, "circle", { class: "radius", cx, cy, r: radius * scale(sides[i]) }));
  }
}

function drawSide(svg, side, onPoint) {
  const size = { width: side.width * scale(side), height: side.height * scale(side) };
  const image = add(svg, "image", { href: side.url, x: left(side), ...size });
  image.onclick = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const within = (value, limit) => Math.min(Math.max(value / scale(side), 0), limit);
    onPoint(side, [within(at.x - left(side), side.width), within(at.y, side.height)]);
  };
  if (side.box) {
    const [[x, y], [right, bottom]] = [place(side, side.box), place(side, side.box.slice(2))];
    add(svg, "rect", { class: "box", x, y, width: right - x, height: bottom - y });
  }
  side.keypoints.forEach((point, index) => {
    if (!point) return;
    const [cx, cy] = place(side, point);
    add(svg, "circle", { class: "point", cx, cy, r: 1.6 });
    if (side.keypoints.length <= MOST_LINES) add(svg, "text", { class: "number", x: cx + 5, y: cy - 5 }, index);
  });
}
