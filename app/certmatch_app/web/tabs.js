// Each tab has its own work, but tabs that show one folder share its labels. No work is forgotten unasked.
import { $, counted, element, reveal } from "./dom.js";
import { upgraded } from "./migration.js";
import { forget, newestFirst, newId, recall, store } from "./storage.js";
import { NOTHING, onChange, setHistory, takeUp, work } from "./work.js";

const KEPT_WORKS = 8,
  KEPT_JOBS = 20;
const SPARED_MS = 3600_000; // another tab may be about to name a new file
const channel = new BroadcastChannel("certmatch");
let told = null;

const timeOf = ({ now, savedAt }) => now.madeAt ?? savedAt;
const stepsOf = ({ past, now, future }) => [...past, now, ...future];
const allWorks = async () => (await newestFirst("works")).sort((one, other) => timeOf(other) - timeOf(one));

/** Whether `newer` has all that `older` has, or Undo reaches it. */
const covers = (newer, { now }) =>
  now.folder?.id
    ? newer.now.folder?.id === now.folder.id && newer.now.folder.editedAt >= now.folder.editedAt
    : Boolean(now.madeAt) && stepsOf(newer).some((step) => step.madeAt === now.madeAt);

/** Those with labels or points that no other has. */
function distinct(works) {
  const hasWork = ({ now }) => now.folder?.id || now.folder?.length || now.a.points.length || now.b.points.length;
  return works.reduce(
    (kept, one) => (hasWork(one) && !kept.some((other) => covers(other, one)) ? [...kept, one] : kept),
    [],
  );
}

export async function resume() {
  const works = await allWorks(),
    saved = (await recall("works", (sessionStorage.tab ??= newId()))) ?? works[0];
  // A duplicated tab inherits the session of one that is still open, and must not write over its work.
  if (sessionStorage.isOpen) sessionStorage.tab = newId();
  sessionStorage.isOpen = "1";
  addEventListener("pagehide", () => delete sessionStorage.isOpen);
  addEventListener("pageshow", () => (sessionStorage.isOpen = "1"));
  if (saved) {
    const { past, now, future } = await upgraded(saved),
      whole = (step) => ({ ...NOTHING, ...step });
    if (now.jobId) await recall("jobs", now.jobId);
    setHistory({ past: past.map(whole), now: whole(now), future: future.map(whole) });
  }
  const versions = works
    .flatMap(stepsOf)
    .map((step) => step.folder)
    .filter((folder) => folder?.id);
  versions.sort((one, other) => one.editedAt - other.editedAt);
  for (const folder of new Map(versions.map((one) => [one.id, one])).values())
    if (folder.editedAt !== work().folder?.editedAt) takeUp(folder);
  told = work().folder;
  channel.onmessage = ({ data }) => {
    if (data.id === work().folder?.id && data.editedAt >= work().folder.editedAt) told = data;
    takeUp(data);
  };
  onChange(() => {
    const { folder } = work();
    if (folder && (folder.labels !== told?.labels || folder.savedAt !== told.savedAt)) channel.postMessage((told = folder));
  });
}

function entry(saved) {
  const { a, b, folder } = saved.now,
    count = folder?.labels?.objects.length ?? folder?.length;
  const name = [a.image?.name, count ? counted(count, "object") : b.image?.name].filter(Boolean).join(" and ");
  const open = async () => {
    await store("works", { ...saved, id: (sessionStorage.tab = newId()) });
    history.replaceState(null, "", location.pathname + location.search);
    location.reload();
  };
  const drop = () => confirm(`Forget the work on ${name}?`) && forget("works", saved.id).then(listOthers);
  return element(
    "li",
    { className: "row" },
    element("span", {}, name),
    element("span", { className: "note" }, new Date(timeOf(saved)).toLocaleString()),
    element("button", { onclick: open }, "Open"),
    element("button", { onclick: drop }, "Forget"),
  );
}

async function listOthers() {
  const works = await allWorks(),
    isOwn = (one) => one.id === sessionStorage.tab;
  const others = distinct([...works.filter(isOwn), ...works.filter((one) => !isOwn(one))]).filter((one) => !isOwn(one));
  $("#show-others").hidden = !others.length;
  $("#show-others").textContent = `Other work (${others.length})`;
  $("#others-work ul").replaceChildren(...others.map(entry));
}

/** Forgets old copies of work, the oldest jobs, and the files that none of the rest names. */
export async function tidy() {
  const works = await allWorks(),
    jobs = await newestFirst("jobs"),
    files = await newestFirst("files");
  const kept = new Set([...works.slice(0, KEPT_WORKS), ...distinct(works)]),
    steps = [...kept].flatMap(stepsOf);
  const isKept = (job, index) => index < KEPT_JOBS || steps.some((step) => step.jobId === job.id),
    inputs = jobs.filter(isKept).map((job) => job.input);
  const sides = [...steps, ...inputs].flatMap((input) => [input?.a, input?.b, ...(input?.plan?.templates ?? [])]);
  const objects = [...new Set(steps.map((step) => step.folder?.labels?.objects ?? step.folder ?? []))].flat();
  const named = new Set([
    ...sides.flatMap((side) => [side?.image?.id, side?.file?.id, side?.waiting?.id]),
    ...objects.map((one) => one.image?.location ?? one.id),
    ...steps.flatMap((step) => step.records ?? []).map((file) => file.id),
  ]);
  const old = {
    works: works.filter((one) => !kept.has(one) && one.id !== sessionStorage.tab),
    jobs: jobs.filter((job, index) => !isKept(job, index)),
    files: files.filter((file) => !named.has(file.id) && file.savedAt < Date.now() - SPARED_MS),
  };
  for (const [storeName, records] of Object.entries(old)) for (const { id } of records) await forget(storeName, id);
  await listOthers();
}

$("#show-others").onclick = () => (reveal($("#show-others")), listOthers());
addEventListener("focus", listOthers);
