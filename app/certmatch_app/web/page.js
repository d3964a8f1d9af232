import { draw } from "./picture.js";
import { showTables, summary } from "./report.js";

const $ = (id) => document.getElementById(id);
const options = $("options").elements;
const sides = ["a", "b"].map(makeSide);
let edits = 0;

async function call(path, init = {}) {
  const key = $("key").value.trim();
  const reply = await fetch(path, { ...init, headers: { ...init.headers, "Certmatch-Page": "1", ...(key && { Authorization: `Bearer ${key}` }) } });
  if (reply.status === 401) throw new Error("This service needs a valid API key; enter it at the top.");
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.detail);
  return body;
}

function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value !== "") body.append(name, value);
  return call(path, { method: "POST", body });
}

function say(text, isError = false) {
  $("status").textContent = text;
  $("status").classList.toggle("error", isError);
}

function reported(action) {
  return async (event) => {
    event?.preventDefault();
    try {
      await action(event);
    } catch (error) {
      say(error.message, true);
    }
  };
}

// Any change to the input takes the result away, since it no longer describes what is shown.
function show(result = null) {
  edits += 1;
  draw($("picture"), sides, result, (side, point) => setPoints(side, [...side.keypoints, point]));
  for (const side of sides) side.controls.count.value = `${side.keypoints.filter(Boolean).length} points`;
  showTables(result);
  say(result ? summary(result) : "");
}

function makeSide(key) {
  const fieldset = $("side").content.firstElementChild.cloneNode(true);
  const controls = fieldset.elements, side = { key, controls, keypoints: [] };
  fieldset.id = `side-${key}`;
  fieldset.querySelector("legend").textContent = `Side ${key}`;
  controls.image.onchange = reported(() => controls.image.files[0] && loadImage(side, controls.image.files[0]));
  controls.points.onchange = reported(() => controls.points.files[0] && loadPoints(side, controls.points.files[0]));
  controls.object.onchange = reported(() => loadPoints(side, side.chosenFile, controls.object.value));
  controls.undo.onclick = () => setPoints(side, side.keypoints.slice(0, -1));
  controls.clear.onclick = () => setPoints(side, []);
  $("sides").append(fieldset);
  return side;
}

function setPoints(side, keypoints) {
  const labels = side.labels ? keypoints.map((_, index) => side.labels[index] ?? null) : null;
  Object.assign(side, { keypoints, labels, file: null, object: "", box: keypoints.length ? side.box : null });
  side.controls.points.value = "";
  show();
}

async function loadImage(side, file) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  await image.decode().catch(() => {
    throw new Error(`The browser cannot show ${file.name}. Use PNG, JPEG or WebP here, or the command line.`);
  });
  if (side.image) setPoints(side, []);
  URL.revokeObjectURL(side.url);
  Object.assign(side, { image: file, url: image.src, width: image.naturalWidth, height: image.naturalHeight });
  show();
}

async function loadPoints(side, file, object = "") {
  side.chosenFile = file;
  side.controls.object.value = object;
  Object.assign(side, { keypoints: [], labels: null, box: null, file: null });
  show();
  try {
    Object.assign(side, await post("v1/page/points", { file, object }), { file, object });
  } catch (error) {
    if (error.message.includes("`object`")) side.controls.object.parentElement.hidden = false;
    throw error;
  }
  show();
}

async function loadModels() {
  const { models } = await call("v1/models"), chosen = options.model.value;
  options.model.replaceChildren(...models.map((m) => new Option(m.name, m.name, false, chosen ? m.name === chosen : m.default)));
}

function upload() {
  const fields = {}, request = {
    model: options.model.value || null,
    noise: { sigma: options.sigma.valueAsNumber || null },
    samples: options.samples.valueAsNumber,
    similarity: options.similarity.valueAsNumber,
    allow_unmatched: options.allow_unmatched.checked,
    min_confidence: options.min_confidence.value ? options.min_confidence.valueAsNumber : null,
  };
  for (const { key, image, file, object, keypoints, labels, box } of sides) {
    if (!image) throw new Error(`Side ${key} needs an image.`);
    fields[`image_${key}`] = image;
    if (!keypoints.length) continue;
    fields[`keypoints_${key}`] = file ?? new Blob([JSON.stringify({ keypoints, labels, box })]);
    if (object) request[key] = { object: Number(object) };
  }
  return post("v1/jobs/upload", { ...fields, options: JSON.stringify(request) });
}

function setRunning(running) {
  $("run").disabled = running;
  $("cancel").hidden = $("progress").hidden = !running;
}

$("options").onsubmit = reported(async () => {
  show();
  const shown = edits;
  let job = await upload();
  $("cancel").onclick = reported(() => call(`v1/jobs/${job.id}/cancel`, { method: "POST" }));
  setRunning(true);
  try {
    while (!job.finished_at) {
      const { done, total } = job.progress;
      Object.assign($("progress"), { max: total || 1, value: done });
      say(job.status === "queued" ? "Waiting for a worker…" : `${done} of ${total} samples…`);
      job = await call(`v1/jobs/${job.id}`, { headers: { Prefer: "wait=0.5" } });
    }
  } finally {
    setRunning(false);
  }
  if (!job.result) throw new Error(job.error ? `The job failed: ${job.error}` : "The job was canceled.");
  if (edits !== shown) throw new Error("The input changed while the job ran; run it again.");
  show(job.result);
});

$("example").onclick = reported(async () => {
  for (const [side, name] of [[sides[0], "left"], [sides[1], "right"]]) {
    await loadImage(side, await (await fetch(`web/example/${name}.jpg`)).blob());
    setPoints(side, await (await fetch(`web/example/${name}.json`)).json());
  }
});

$("picture").ondragover = (event) => event.preventDefault();
$("picture").ondrop = reported(async (event) => {
  const { left, width } = $("picture").getBoundingClientRect(), files = [...event.dataTransfer.files];
  const images = files.filter((file) => file.type.startsWith("image/"));
  const under = sides[event.clientX < left + width / 2 ? 0 : 1];
  for (const [load, group] of [[loadImage, images], [loadPoints, files.filter((file) => !images.includes(file))]]) {
    for (const [index, file] of group.slice(0, 2).entries()) await load(group.length > 1 ? sides[index] : under, file);
  }
});

$("key").onchange = reported(() => loadModels().then(() => say("")));
show();
reported(loadModels)();
