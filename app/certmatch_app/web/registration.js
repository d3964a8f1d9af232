// A transform's verdict, and a laid over b to check it by eye.
import { $, counted, reported, say } from "./dom.js";
import { review } from "./pairs.js";
import { ceiled, floored } from "./report.js";
import { download, resultName } from "./saving.js";
import { jobPicture, onKey } from "./service.js";
import { recall } from "./storage.js";
import { onChange, work } from "./work.js";

const SQUARES = 8,
  LONGEST_SIDE = 2000;
const canvas = $("#registration canvas"),
  pen = canvas.getContext("2d");
let shown = null,
  pictures = null,
  loading = null;

function judgement({ transform, tolerance }) {
  const { confidence, error_radius, inliers, bound, grid } = transform;
  return [
    `Confidence ${floored(confidence)} that its median error over the overlap is within the tolerance of ${+tolerance.toFixed(2)} px.`,
    `Error radius ${ceiled(error_radius)} px, under which that error lies nine times in ten.`,
    `${counted(inliers.length, "inlier")}: the pairs that agree with it.`,
    bound != null && `Bound ${ceiled(bound)} px: its greatest possible error, if the inliers are right.`,
    grid && "The matrix is its affine part.",
  ]
    .filter(Boolean)
    .join(" ");
}

// Each cell of the grid, where it lands on b, by the mean of its corners' radii.
function drawErrorMap({ transform: { grid }, tolerance }) {
  const paths = [new Path2D(), new Path2D()];
  for (let row = 1; row < grid.points.length; row++)
    for (let column = 1; column < grid.points[0].length; column++) {
      const around = (values) => [
        values[row - 1][column - 1],
        values[row - 1][column],
        values[row][column],
        values[row][column - 1],
      ];
      const radius = around(grid.error_radius).reduce((sum, one) => sum + one) / 4;
      if (radius <= tolerance) continue;
      const path = paths[+(radius > 3 * tolerance)];
      around(grid.points).forEach((point, index) => path[index ? "lineTo" : "moveTo"](...point));
    }
  ["#ffd60070", "#e0002a80"].forEach((colour, index) => {
    pen.fillStyle = colour;
    pen.fill(paths[index]);
  });
}

function draw() {
  const isBlend = $("[name=view]:checked").value === "blend";
  $("#share").hidden = !isBlend;
  $("#error-layer").hidden = !shown.transform.grid;
  $("#error-key").hidden = !shown.transform.grid || !$("#error-layer input").checked;
  canvas.hidden = !pictures;
  if (!pictures) return;
  const { a, b } = pictures,
    scale = Math.min(LONGEST_SIDE / Math.max(a.width, a.height), 1);
  const [width, height] = [a.width, a.height].map((length) => Math.round(length * scale)),
    side = Math.max(width, height) / SQUARES;
  Object.assign(canvas, { width, height });
  pen.drawImage(b, 0, 0, width, height);
  pen.save();
  if (isBlend) pen.globalAlpha = $("#share input").valueAsNumber;
  else {
    for (let row = 0; row < SQUARES; row++)
      for (let column = row % 2; column < SQUARES; column += 2) pen.rect(column * side, row * side, side, side);
    pen.clip();
  }
  pen.drawImage(a, 0, 0, width, height);
  pen.restore();
  pen.scale(scale, scale);
  if (!$("#error-key").hidden) drawErrorMap(shown);
}

async function load() {
  const turn = (loading = {}),
    isWanted = () => loading === turn;
  say("warped");
  $("#reload-warped").hidden = true;
  if (!shown?.transform) return;
  try {
    const [warped, { url }] = await Promise.all([
      jobPicture("warped", work().jobId, "warped", isWanted),
      recall("files", review.input.b.image.id),
    ]);
    const b = Object.assign(new Image(), { src: url }),
      [a] = await Promise.all([createImageBitmap(warped), b.decode()]);
    if (!isWanted()) return;
    pictures = { a, b };
    draw();
  } catch (error) {
    if (!isWanted()) return;
    say("warped", error.message);
    $("#reload-warped").hidden = false;
  }
}

$("#registration").oninput = draw;
$("#save-warped").onclick = reported("warped", async () =>
  download(resultName("warped.png"), await jobPicture("warped", work().jobId, "warped")),
);
$("#reload-warped").onclick = load;
onKey(() => pictures || load());

onChange(() => {
  const { result } = review;
  $("#registration").hidden = !result?.transform;
  if (result === shown) return;
  [shown, pictures] = [result, null];
  load();
  if (!result?.transform) return;
  $("#judgement").textContent = judgement(result);
  $("#registration pre").textContent = result.transform.matrix
    .map((row) => row.map((value) => value.toPrecision(6).padStart(15)).join(""))
    .join("\n");
  draw();
});
