// Calls to the service, and its refusals in a user's words.
import { $, complain, say, sentence } from "./dom.js";

const SILENT_SECONDS = 120,
  LONGEST_PAUSE = 4000,
  KEY_PAUSE = 100;
const UNREACHABLE = "The service cannot be reached.";
// A message puts the name of a field in backticks, and the page has its own words for some.
const CONTROLS = new Map(
  Object.entries({
    format: "format above",
    frame: "frame above",
    box: "box",
    image_name: "the image its old name",
    allow_unmatched: '"Allow unmatched"',
    max_error: "the stated error",
    min_confidence: '"Trust from"',
    target_radius: "the target radius",
    "--category": "an object of that kind, loaded on a first",
  }),
);

class Refusal extends Error {
  constructor(message, status = 0, { code, field } = {}) {
    super(message);
    Object.assign(this, { status, code, field: field ?? "" });
  }

  get mayPass() {
    return [0, 408, 429, 502, 503, 504].includes(this.status);
  }
}

export const inPageWords = (text) => text.replace(/`(.*?)`/g, (_, name) => CONTROLS.get(name) ?? `"${name}"`);
export const plainly = (text) => sentence(inPageWords(text));
export const hasKey = () => Boolean(sessionStorage.apiKey);
export const usesKeys = () => !$("#key-form").hidden;
export const onKey = (listener) => $("#key-form").addEventListener("submit", listener);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export let keysEntered = 0;

$("#key").value = sessionStorage.apiKey ?? "";
$("#key-form").hidden = !hasKey();
$("#key").onchange = () => $("#key-form").requestSubmit();
onKey((event) => {
  event.preventDefault();
  sessionStorage.apiKey = $("#key").value.trim();
  keysEntered++;
  say("key");
});

export async function call(path, options = {}) {
  const { headers = {}, as = "json", seconds = SILENT_SECONDS, ...init } = options,
    key = sessionStorage.apiKey;
  // A header holds bytes, and the service expects those of UTF-8.
  const authorization = key && { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` };
  let reply, body;
  try {
    const signal = AbortSignal.timeout(1000 * seconds);
    reply = await fetch(path, { ...init, signal, headers: { ...headers, "Certmatch-Page": "1", ...authorization } });
    body = reply.ok ? await reply[as]() : await reply.json().catch(() => ({}));
  } catch {
    throw new Refusal(UNREACHABLE);
  }
  if ([401, 404].includes(reply.status) && key !== sessionStorage.apiKey) return call(path, options);
  if (reply.status === 401) {
    $("#key-form").hidden = false;
    const text = key
      ? "The service does not accept this API key. Check it for a slip."
      : "This service needs an API key. Enter yours at the top.";
    complain("key", text);
    throw new Refusal(text, 401);
  }
  if (reply.ok) {
    if (path.startsWith("v1/")) say("key");
    return body;
  }
  if (key && key === sessionStorage.apiKey && reply.status < 500) say("key"); // it got past the key
  const unexplained =
    reply.status === 413
      ? "a proxy before the service refuses files of this size"
      : `the service answered with status ${reply.status}`;
  const hint = reply.status === 404 && key && path.includes("jobs/") ? " If it is another key's, enter that key." : "";
  throw new Refusal(plainly(body.code ? body.message : unexplained) + hint, reply.status, body);
}

/** Waits out an outage, or a missing key, and says so beside `place`. `isWanted` is given the latest refusal. */
export async function persistently(place, attempt, isWanted = () => true) {
  let refusal, said;
  try {
    for (let pause = 300; isWanted(refusal); pause = Math.min(2 * pause, LONGEST_PAUSE)) {
      const entered = keysEntered;
      try {
        return await attempt();
      } catch (error) {
        if (error.status !== 401 && !error.mayPass) throw error;
        refusal = error;
      }
      if (!refusal.mayPass) while (keysEntered === entered && isWanted(refusal)) await sleep(KEY_PAUSE);
      else if (isWanted(refusal)) {
        say(place, (said = `${refusal.message} Trying again…`));
        await sleep(pause);
      }
    }
  } finally {
    if ($(`[data-for="${place}"]`).textContent === said) say(place);
  }
}

/** One of a job's pictures. */
export const jobPicture = (place, id, name, isWanted) =>
  persistently(place, () => call(`v1/jobs/${id}/${name}.png`, { as: "blob" }), isWanted);

export function form(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields))
    body.append(name, value instanceof Blob ? value : JSON.stringify(value));
  return body;
}
