// Sending a job, following it to its end, and opening an earlier one.
import { $, complain, say } from "./dom.js";
import { forgetStored, forJobs, isAdopting, planned } from "./estimates.js";
import { keptImage, loaded } from "./files.js";
import { showObject } from "./folder-loading.js";
import { asSide } from "./labels.js";
import { watchRefusals } from "./loading.js";
import { upgradedSide } from "./migration.js";
import { imagesOf, optionsOf, readingsOf, settingsFrom, wayOf } from "./request.js";
import { call, form, inPageWords, onKey, persistently, usesKeys } from "./service.js";
import { NOT_RUN, troubleOf } from "./sides.js";
import { held, newId, recall, store } from "./storage.js";
import { amend, change, EMPTY_SIDE, isSameInput, KEYS, leaving, objectOn, onChange, refresh, work } from "./work.js";

const JOB_ID = /^[0-9a-f]{32}$/;
const SETTINGS = {
  "noise.sigma": "sigma",
  selection_samples: "samples",
  "a.max_error": "max_error",
  "b.max_error": "max_error",
};
let starting = null, // a run that waits for its files
  followed = null,
  latest = null; // the input that any message under Run is about

const record = () => held("jobs", work().jobId);

const isUnfinished = () => Boolean(record()?.job && !record().job.finished_at);

export const isRunning = () => Boolean(starting || work().sending) || isAdopting() || (isUnfinished() && !record().isGone);

function clearMessages(selector = "#options .message") {
  for (const message of document.querySelectorAll(selector)) say(message.dataset.for);
}

export async function run() {
  if (isRunning()) return;
  const turn = (starting = {}),
    refusals = watchRefusals();
  refresh();
  clearMessages();
  await loaded();
  const [refused] = refusals();
  const input = refused
    ? say("run", `${NOT_RUN} ${refused}.`)
    : await inputToRun().catch((error) => complain("run", error.message));
  if (starting !== turn) return;
  starting = null;
  if (input) clearMessages("[data-for]:not(.calm, [data-for=key])");
  // Kept with the work, so that after a reload the same key finds the same job.
  amend({ sending: input ? { key: newId(), input } : null });
  await send();
}

/** In a folder, a shows the first of the templates. */
async function inputToRun() {
  const plan = objectOn(work().b) && (await forJobs(await planned()));
  if (plan && plan.templates[0].key !== work().a.key) await showObject("a", plan.templates[0].key);
  const { a, b, options } = work();
  return (await checked(work())) && { a, b, options, plan };
}

async function checked(input) {
  for (const key of KEYS) {
    const { image } = input[key],
      trouble = troubleOf(input[key]);
    if (!image) return complain(`${key}.image`, `Choose image ${key} first.`);
    if (!(await recall("files", image.id))?.file)
      return complain(`${key}.image`, "This is only a preview of the job's image. Load the image itself to run again.");
    if (trouble || $(`[data-for="${key}.box"]`).textContent) {
      say("run", `${NOT_RUN} ${key}.`);
      $(`#side-${key} .message:not(:empty)`).scrollIntoView({ block: "nearest" });
      return false;
    }
  }
  return true;
}

/** The job. The same `key` finds the same job again. */
export async function submit(input, key) {
  const images = Object.entries(imagesOf(input)),
    metadata = Object.fromEntries(images.slice(0, 2).map(([side, { name }]) => [`image_${side}`, name.slice(0, 200)]));
  // By these, a job from the list of recent ones finds its objects in the folder.
  if (input.plan) Object.assign(metadata, { object_a: input.plan.templates[0].key, object_b: input.b.key });
  const files = await Promise.all(
    images.map(async ([field, { id }]) => [`image_${field}`, (await recall("files", id)).file]),
  );
  const body = form({
    ...Object.fromEntries(files),
    options: { ...optionsOf(input), metadata, readings: readingsOf(input) },
  });
  return call("v1/jobs/upload", { method: "POST", body, headers: { "Idempotency-Key": key }, seconds: 600 }).catch(
    (error) => {
      if (error.code === "unknown_image_id") forgetStored();
      throw error;
    },
  );
}

export async function send() {
  const { sending } = work();
  if (!sending) return;
  const { input } = sending;
  try {
    // After Cancel it goes on until it knows whether a job was made, since an answer may have been lost.
    const isWanted = (refusal) => !(work().sending?.isCanceled && [401, 429].includes(refusal?.status));
    const job = await persistently("run", () => submit(input, sending.key), isWanted);
    if (job) store("jobs", { id: job.id, input, job, isCanceled: work().sending?.isCanceled });
    amend({ sending: null, ...(job && { jobId: job.id }) });
  } catch (error) {
    amend({ sending: null });
    showRefusal(error);
  }
}

function showRefusal({ field = "", message }) {
  const [, key, part, index] = /^([ab])\.(\w+)\.?(\d*)/.exec(field.replace(/^image_([ab])/, "$1.image")) ?? [];
  const setting = SETTINGS[field] ?? field;
  if (/^\w+$/.test(setting) && $(`#options [data-for="${setting}"]`)) return complain(setting, message);
  if (!key) return complain("run", message);
  say("run", `${NOT_RUN} ${key}.`);
  complain(`${key}.${["image", "box"].includes(part) ? part : "points"}`, index ? `Point ${index}: ${message}` : message);
}

/** It is noted, and sent as soon as the service can be reached with the job's key. */
export function cancel() {
  const { sending } = work();
  if (sending) return amend({ sending: { ...sending, isCanceled: true } });
  if (starting) starting = null;
  else {
    store("jobs", { ...record(), isCanceled: true });
    followAgain();
  }
  refresh();
}

async function poll(id) {
  const { isCanceled } = held("jobs", id) ?? {};
  try {
    return await (isCanceled
      ? call(`v1/jobs/${id}/cancel`, { method: "POST", seconds: 30 })
      : call(`v1/jobs/${id}`, { headers: { Prefer: "wait=0.5" }, seconds: 30 }));
  } catch (error) {
    if (!usesKeys() || ![401, 404].includes(error.status)) throw error;
    throw new Error(
      `The job is not found with this key. If another sent it, enter that one to ${isCanceled ? "cancel" : "follow"} it.`,
    );
  }
}

async function follow(id) {
  const turn = (followed = { id }),
    isWanted = () => followed === turn;
  if (!id) return;
  let known = await recall("jobs", id);
  refresh();
  try {
    while (isWanted() && !known?.job?.finished_at) {
      const job = await persistently("run", () => poll(id), isWanted);
      if (!job) return;
      store("jobs", (known = { ...held("jobs", id), id, job, isGone: false }));
      refresh();
    }
    const { status, error } = known?.job ?? {};
    if (isWanted() && status === "canceled") say("run", "The job was canceled.", true);
    if (isWanted() && status === "failed") say("run", `The job failed: ${inPageWords(error.message ?? error)}`); // 0.3 kept text
  } catch (error) {
    if (!isWanted()) return;
    turn.isLost = true;
    if (known) store("jobs", { ...held("jobs", id), isGone: true });
    say("run", error.message);
    refresh();
  }
}

function followAgain() {
  if (!followed?.isLost) return;
  say("run");
  follow(followed.id);
}
onKey(followAgain);

/** A job's input takes the place of the work, as a step that can be undone. Corrections since then stay. */
export function goBackTo(jobId, input) {
  const { b: before } = work(),
    [a, then] = [input.a, input.b].map(upgradedSide);
  const isSameB = isSameInput({ ...work(), b: then }, work()) && Boolean(objectOn(then)) === Boolean(objectOn(before));
  const b = isSameB && !objectOn(then) ? before : { ...then, notice: leaving(before) };
  change({ a, b, options: input.options, jobId, adopted: objectOn(b)?.points.length ? jobId : null });
}

export async function open(id) {
  if (!JOB_ID.test(id)) throw new Error("The address names no job.");
  const known = await recall("jobs", id);
  if (known?.input) return goBackTo(id, known.input);
  const job = await persistently("page", () => call(`v1/jobs/${id}`));
  const hasImages = !["failed", "canceled"].includes(job.status);
  const sides = hasImages && (await persistently("page", () => call(`v1/page/jobs/${id}`)));
  const side = (key) => {
    const { keypoints, labels, box, ...picture } = sides[key],
      object = objectOn({ key: job.metadata[`object_${key}`] });
    if (object) return { ...EMPTY_SIDE, ...asSide(object, work().folder.labels.names) };
    return {
      ...EMPTY_SIDE,
      image: keptImage(job.metadata[`image_${key}`] ?? `image ${key}`, picture),
      points: keypoints ?? [],
      labels,
      box,
    };
  };
  const input = sides ? { a: side("a"), b: side("b"), options: settingsFrom(sides.options) } : null;
  store("jobs", { id, input, job });
  if (input) goBackTo(id, input);
  else change({ jobId: id });
}

export const jobInAddress = () => new URLSearchParams(location.hash.slice(1)).get("job");

export function showJobInAddress() {
  const { jobId } = work();
  if (jobId !== jobInAddress())
    history.replaceState(null, "", jobId ? `#job=${jobId}` : location.pathname + location.search);
}

onChange(() => {
  const { jobId, sending } = work(),
    job = record()?.job,
    running = isRunning(),
    isSending = starting || sending;
  if (jobId !== followed?.id) {
    clearMessages("[data-for=run], [data-for=page], #result .message");
    if (followed || !jobInAddress()) showJobInAddress(); // at the start, the address comes first
    follow(jobId);
  }
  if (latest && !running && !isSameInput(latest, work())) clearMessages();
  latest = work();
  $("#run").disabled = running;
  $("#progress").hidden = !running;
  $("#cancel").hidden = !isSending && !(isUnfinished() && (running || usesKeys()));
  if (running && !isSending && job?.progress.done)
    Object.assign($("#progress"), { max: job.progress.total, value: job.progress.done });
  else $("#progress").removeAttribute("value");
  const doing = isSending
    ? "sending…"
    : job?.status === "queued"
      ? "waiting for a worker…"
      : job?.progress.done
        ? `${job.progress.done} of ${job.progress.total} samples…`
        : "matching…";
  const isCanceling = sending ? sending.isCanceled : !starting && record()?.isCanceled;
  $("#way").value = running ? (isCanceling ? "canceling…" : doing) : wayOf(work());
});
