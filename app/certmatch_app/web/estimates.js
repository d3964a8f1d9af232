// A job's transferred points join b's, to correct.
import { say } from "./dom.js";
import { asObject, asPicture, ask, asSide, namesOf, objectIn, withObject } from "./labels.js";
import { call, onKey, persistently } from "./service.js";
import { held, recall } from "./storage.js";
import { amend, isSameInput, objectOn, onChange, work } from "./work.js";

const STORED_SECONDS = 3600;
const stored = new Map();
let isBusy = false;

export const isAdopting = () => isBusy;
export const forgetStored = () => stored.clear();
onKey(forgetStored); // each key has its own images

/** The folder's templates, what is left to estimate, and the order in which to review. */
export async function planned() {
  const { models } = await persistently("page", () => call("v1/models")),
    { folder, options, a } = work();
  const plan = await ask("plan", { labels: folder.labels, options, models, first: a.key });
  return { ...plan, templates: plan.templates.map((one) => ({ ...one, image: asPicture(one.image) })) };
}

/** What each job needs of the plan. Templates are sent once, and one that cannot be stored goes with every job. */
export async function forJobs({ templates, model, wanted, basis }) {
  if (!templates.length) throw new Error("No point is yours yet, so there is no template. Place or accept some.");
  for (const { image } of templates.slice(1)) {
    if (stored.get(image.id)?.until > Date.now()) continue;
    const body = (await recall("files", image.id)).file;
    const { id } = await call(`v1/images?expires_in=${STORED_SECONDS}`, { method: "POST", body }).catch(() => ({}));
    stored.set(image.id, { id, until: Date.now() + 500 * STORED_SECONDS });
  }
  return { templates: templates.map((one) => ({ ...one, storedId: stored.get(one.image.id)?.id })), model, wanted, basis };
}

/** It is asked again if the user has changed the object meanwhile. */
export async function addEstimates(key, result, { wanted, basis }) {
  for (let object; (object = objectIn(work().folder, key));) {
    const estimated = await ask("estimate", { object, result, wanted, basis });
    if (object === objectIn(work().folder, key)) return amend({ folder: withObject(work().folder, estimated) });
  }
}

/** With no folder, a and b are a label set for the moment. */
async function estimatedSide({ a, b }, result) {
  const unnamed = b.estimates && !a.labels && !b.labels && Array(Math.max(a.points.length, b.points.length)).fill(null);
  const sides = [
    { names: unnamed || namesOf(a), object: { ...asObject({ ...a, estimates: null }), is_copy: true } },
    { names: unnamed || namesOf(b), object: asObject(b) },
  ];
  const { labels, keys, notes } = await ask("add", { sides });
  if (!keys[1]) throw new Error(`${notes.join(" ")} Clear b's points to transfer these.`);
  const object = objectIn({ labels }, keys[1]),
    estimated = await ask("estimate", { object, result, wanted: a.points.map(Boolean), basis: "" });
  const { points, labels: names, estimates } = asSide(estimated, labels.names);
  return { ...b, points, labels: names, estimates, file: null, notice: null };
}

onChange(async () => {
  const before = work(),
    { jobId } = before,
    { input, job } = held("jobs", jobId) ?? {};
  if (isBusy || jobId === before.adopted || !job?.result) return;
  const isInFolder = input.plan && objectOn(input.b);
  if (!isInFolder && !(job.result.transferred.length && isSameInput(input, before))) return;
  isBusy = true;
  let changes = { adopted: jobId };
  try {
    if (isInFolder) await addEstimates(input.b.key, job.result, input.plan);
    else changes.b = await estimatedSide(before, job.result);
  } catch (error) {
    say("run", `The points were not placed on b. ${error.message}`);
  }
  isBusy = false;
  if (work().jobId !== jobId || (changes.b && (work().a !== before.a || work().b !== before.b))) changes = {};
  amend(changes);
});
