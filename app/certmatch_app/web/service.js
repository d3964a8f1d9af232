// Calls to the service, and its refusals in a user's words.
import { $, complain, say, sentence } from "./dom.js";

const SILENT_SECONDS = 120,
  LONGEST_PAUSE = 4000;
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
  throw new Refusal(plainly(body.code ? body.message : unexplained), reply.status, body);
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
