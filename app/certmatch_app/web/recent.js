// The list of this key's latest jobs, from wherever they were sent.
import { $, element, reported, reveal, say } from "./dom.js";
import { open } from "./jobs.js";
import { call } from "./service.js";
import { work } from "./work.js";

const LISTED = 20,
  EVERY_MS = 2000;
let shown = "";

function entry({ id, status, created_at, finished_at, metadata }) {
  const name = metadata.image_a ? `${metadata.image_a} and ${metadata.image_b}` : `job ${id.slice(0, 8)}`;
  const link = element("a", { href: `#job=${id}`, ariaCurrent: String(id === work().jobId) }, name);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    reported("recent", () => open(id).then(list))();
  };
  const onclick = reported("recent", () => call(`v1/jobs/${id}/cancel`, { method: "POST" }).then(list));
  const when = element("span", { className: "note" }, `${new Date(created_at).toLocaleString()} · ${status}`);
  return element("li", { className: "row" }, link, when, ...(finished_at ? [] : [element("button", { onclick }, "Cancel")]));
}

async function list() {
  if ($("#recent").hidden || document.hidden) return;
  const { jobs } = await call(`v1/jobs?limit=${LISTED}`);
  const state = JSON.stringify([work().jobId, jobs.map((job) => [job.id, job.status])]);
  if (state === shown) return;
  shown = state;
  $("#recent ul").replaceChildren(...jobs.map(entry));
  say("recent", jobs.length ? "" : "There are no jobs yet.", true);
}

$("#show-recent").onclick = reported("recent", () => {
  reveal($("#show-recent"));
  shown = "";
  return list();
});
setInterval(() => list().catch(() => {}), EVERY_MS); // the next try may work
