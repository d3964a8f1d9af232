// Estimates for every image of the folder that could get new ones. The user can correct others meanwhile.
import { $, counted, reported } from "./dom.js";
import { addEstimates, forJobs, planned } from "./estimates.js";
import { loaded } from "./files.js";
import { sortList } from "./folder.js";
import { isRunning, submit } from "./jobs.js";
import { asSide, objectIn } from "./labels.js";
import { call, keysEntered, persistently } from "./service.js";
import { newId } from "./storage.js";
import { change, work } from "./work.js";

const AT_ONCE = 2;
let current = null;

/** Without a result if the user has stopped it. */
async function ended(job, isWanted) {
  const path = `v1/jobs/${job.id}`;
  while (job && !job.finished_at)
    job = await persistently("folder", () => call(path, { headers: { Prefer: "wait=1" }, seconds: 30 }), isWanted);
  if (!job) call(`${path}/cancel`, { method: "POST" }).catch(() => {}); // it ends by itself too
  if (job && !job.result) throw new Error(job.error?.message ?? "The job was canceled.");
  return job?.result;
}

async function transferAll(turn) {
  await loaded();
  const { options, folder } = work(),
    plan = await planned(),
    waiting = [...plan.to_estimate],
    failures = [];
  if (current !== turn) return;
  const isWanted = () => current === turn && work().folder?.id === folder.id,
    progress = Object.assign($("#folder progress"), { max: waiting.length || 1, value: 0 });
  let done = 0;
  await forJobs(plan);
  if (waiting.length) change(isRunning() ? {} : { jobId: null }); // the result that is shown would be out of date

  async function transferNext() {
    for (let object; isWanted() && (object = objectIn(work().folder, waiting.shift()));) {
      const entered = keysEntered;
      try {
        const input = { a: { labels: null }, b: asSide(object, folder.labels.names), options, plan: await forJobs(plan) },
          key = newId();
        const job = await persistently("folder", () => submit(input, key), isWanted),
          result = job && (await ended(job, isWanted));
        if (!result) return;
        await addEstimates(object.key, result, plan);
        done++;
      } catch (error) {
        // Its job may be the earlier key's.
        if (entered !== keysEntered) waiting.unshift(object.key);
        else failures.push(`${object.image.name}: ${error.message}`);
      }
      if (!isWanted()) return;
      progress.value = done + failures.length;
      $("#transfer-all").textContent = `Stop (${progress.value} of ${progress.max})`;
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, transferNext));
  await sortList();
  if (failures.length) throw new Error(`Transferred to ${done}, and ${failures.length} failed. ${failures[0]}`);
  const outcome = plan.to_estimate.length ? `Transferred to ${counted(done, "image")}.` : "All estimates are up to date.";
  return [outcome, ...plan.left_out].join(" ");
}

function show(turn) {
  current = turn;
  $("#transfer-all").textContent = turn ? "Stop" : "Transfer to all";
  $("#folder progress").hidden = !turn;
}

$("#transfer-all").onclick = async () => {
  if (current) return show(null);
  const turn = {};
  show(turn);
  await reported("folder", transferAll)(turn);
  if (current === turn) show(null);
};
