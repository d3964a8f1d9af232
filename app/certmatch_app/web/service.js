// Calls to the service, and its refusals in a user's words.
import { $, complain, say, sentence } from "./dom.js";

const SILENT_SECONDS = 120,
  LONGEST_PAUSE = 4000;
const UNREACHABLE = "The service cannot be reached.";
// The service names its fields, and the page has controls for them.
const CONTROLS = [
  [/state (the|its) `(format|frame)`/g, (_, __, name) => `choose its ${name} above`],
  [/leave `format` out/, 'set the format to "as recognised"'],
  [/; if it was renamed, give `image_name`/, "; if the image was renamed, give it its old name"],
  [/Pass a box from your object detector/, "Draw a box around the object"],
  [/^Input should/, "It should"],
  [
    /(\d{4,}) bytes/g,
    (_, bytes) => (bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${+(bytes / 2 ** 20).toFixed(1)} MB`),
  ],
  [/\ballow_unmatched(: false)?/g, (_, isOff) => `"Allow unmatched"${isOff ? " off" : ""}`],
  [
    /\b(their |with |within |without )?max_error/g,
    (_, word = "") => word + (word === "their " ? "error" : "the stated error"),
  ],
  [/\bmin_confidence/g, '"Trust from"'],
  [/\btarget_radius/g, "the target radius"],
  [/\bsee subspaces/g, "see the radii by the number of pairs kept"],
  [/choose one of them with --category/, "load one of its objects on a first"],
  [/Make them null/g, "Delete them"],
];

class Refusal extends Error {
  constructor(message, status = 0, field = "") {
    super(message);
    Object.assign(this, { status, field });
  }

  get mayPass() {
    return [0, 408, 429, 502, 503, 504].includes(this.status);
  }
}

export const inPageWords = (text) => CONTROLS.reduce((words, change) => words.replace(...change), text).replaceAll("`", '"');
export const plainly = (text) => sentence(inPageWords(text));
export const hasKey = () => Boolean(sessionStorage.apiKey);
const keyEntered = () => new Promise((resolve) => $("#key-form").addEventListener("submit", resolve, { once: true }));

$("#key").value = sessionStorage.apiKey ?? "";
$("#key-form").hidden = !hasKey();
$("#key").onchange = () => $("#key-form").requestSubmit();
$("#key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.apiKey = $("#key").value.trim();
});

export async function call(path, { headers = {}, as = "json", seconds = SILENT_SECONDS, ...init } = {}) {
  const key = sessionStorage.apiKey;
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
  if (reply.status === 401) {
    $("#key-form").hidden = false;
    const text = key
      ? "The service does not accept this API key. Check it for a slip."
      : "This service needs an API key. Enter yours at the top.";
    if (key === sessionStorage.apiKey) complain("key", text);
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
  const detail = typeof body.detail === "string" ? body.detail : unexplained;
  throw new Refusal(plainly(detail.replace(`${body.field}: `, "")), reply.status, body.field ?? "");
}

/** Waits out an outage, or a missing key, and says so beside `place`. */
export async function persistently(place, attempt, isWanted = () => true) {
  for (let pause = 300, hasSaidSo = false; isWanted(); pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    const key = sessionStorage.apiKey;
    try {
      const answer = await attempt();
      if (hasSaidSo) say(place);
      return answer;
    } catch (error) {
      if (error.status !== 401 && !error.mayPass) throw error;
      hasSaidSo ||= error.mayPass;
      if (error.mayPass && isWanted()) say(place, `${error.message} Trying again…`);
      if (error.mayPass) await new Promise((resolve) => setTimeout(resolve, pause));
      else if (key === sessionStorage.apiKey) await keyEntered();
    }
  }
}

export function form(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields))
    body.append(name, value instanceof Blob ? value : JSON.stringify(value));
  return body;
}
