// Starts the page. Each module draws its own part whenever the work changes, in the order of these imports.
import "./estimates.js";
import "./pairs.js";
import { offerFormats } from "./sides.js";
import "./editing.js";
import "./report.js";
import "./table.js";
import "./registration.js";
import "./folder.js";
import "./transfer-all.js";
import "./recent.js";
import { $, fill, reported, reveal, say } from "./dom.js";
import { cancel, goBackTo, isRunning, jobInAddress, open, run, send, showJobInAddress } from "./jobs.js";
import { loadExample } from "./loading.js";
import { review, selectPoint } from "./pairs.js";
import { SIDE_ERRORS, swapped } from "./request.js";
import { call, onKey, persistently } from "./service.js";
import { resume, tidy } from "./tabs.js";
import { canRedo, canUndo, change, isSameInput, onChange, refresh, walk, work } from "./work.js";

const settings = [...$("#options").querySelectorAll("input, select")];
const valueOf = (input) =>
  input.type === "checkbox"
    ? input.checked || null
    : input.value === ""
      ? null
      : input.type === "number"
        ? input.valueAsNumber
        : input.value;

/** Those of a job from elsewhere that have no field here. */
const otherOptions = () => Object.entries(work().options).filter(([name]) => !settings.some((input) => input.name === name));

function takeSettings(others = otherOptions()) {
  const options = Object.fromEntries([
    ...others.filter(([name]) => !(SIDE_ERRORS.includes(name) && $("[name=max_error]").value)),
    ...settings.map((input) => [input.name, valueOf(input)]).filter(([, value]) => value !== null),
  ]);
  if (!isSameInput({ ...work(), options }, work())) change({ options });
}

function showSettings() {
  const { options } = work(),
    models = $("[name=model]");
  if (options.model && ![...models].some((one) => one.value === options.model)) models.append(new Option(options.model));
  for (const input of settings) {
    if (input.type === "checkbox") input.checked = Boolean(options[input.name]);
    else fill(input, options[input.name] ?? "");
  }
  $("#others").hidden = !otherOptions().length;
  $("#others output").value = otherOptions()
    .map(([name, value]) => `${name} ${JSON.stringify(value).replace(/(?<=^.{60}).+/, "…")}`)
    .join(", ");
  const changed = settings.filter((input) => input.name in options && input.closest("#settings")).length;
  $("#show-settings").textContent = changed ? `Settings (${changed} set)` : "Settings";
  $("#undo").disabled = !canUndo();
  $("#redo").disabled = !canRedo();
}

async function offerChoices() {
  const { models } = await persistently("page", () => call("v1/models")),
    list = $("[name=model]");
  list.options[0].text = `the default (${models.find((model) => model.default)?.name ?? "none"})`;
  list.replaceChildren(list.options[0], ...models.map((model) => new Option(model.name)));
  refresh();
  offerFormats(await persistently("page", () => call("v1/page/formats")));
  refresh();
}

let isAddressRefused = false; // it then keeps the id, for another key

const openAddress = reported("page", async () => {
  const id = jobInAddress();
  isAddressRefused = false;
  if (id && id !== work().jobId) await open(id).catch((error) => ((isAddressRefused = true), Promise.reject(error)));
  showJobInAddress();
});

await resume();
onChange(showSettings);

$("#example").onclick = loadExample;
$("#undo").onclick = () => walk(true, isRunning());
$("#redo").onclick = () => walk(false, isRunning());
$("#swap").onclick = () => {
  selectPoint(null);
  change({ a: work().b, b: work().a, options: swapped(work().options) });
};
$("#restore").onclick = () => goBackTo(work().jobId, review.input);
$("#others button").onclick = () => takeSettings([]);
$("#show-settings").onclick = () => reveal($("#show-settings"));
$("#options").onchange = ({ target }) => {
  say(target.name);
  takeSettings();
};
$("#settings").addEventListener("invalid", () => reveal($("#show-settings"), true), true);
// A quick job may be over before the second half of a double click.
$("#run").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
$("#options").onsubmit = (event) => {
  event.preventDefault();
  takeSettings();
  run();
};
$("#cancel").onclick = cancel;
$("#messages button").onclick = () => ["key", "page", "folder"].forEach((place) => say(place));
onKey(() => isAddressRefused && openAddress());
addEventListener("hashchange", openAddress);
addEventListener("keydown", (event) => {
  const letter = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
  if (!["z", "y"].includes(letter) || event.target.dataset?.typing) return;
  event.preventDefault();
  walk(letter === "z" && !event.shiftKey, isRunning());
});

refresh();
reported("page", offerChoices)();
openAddress();
send();
tidy();
