// The work as a request: to send, or to copy as curl or Python.
import { hasKey } from "./service.js";
import { givenPoints, KEYS, objectOn } from "./work.js";

const WAYS = {
  "true,true": "matches a's points with b's",
  "true,false": "transfers a's points to b",
  "false,false": "finds points on both images, and matches them",
  "false,true": "needs points on a too, or a and b swapped",
};

/** In a folder, a and the other templates are the plan's. */
function asSent({ plan, ...input }) {
  if (!plan) return { ...input, templates: [] };
  const [{ image, keypoints, box }, ...templates] = plan.templates,
    labels = input.a.labels?.length === keypoints.length ? input.a.labels : null;
  const options = { ...input.options, ...(plan.model && { model: plan.model }) };
  return { a: { image, points: keypoints, labels, box }, b: input.b, options, templates };
}

export function wayOf(now) {
  const { a, b, options } = now;
  if (!objectOn(b) && (!a.image || !b.image)) return "needs two images; points are optional";
  return (
    (objectOn(b)
      ? "transfers your points, from every image that has any, to b"
      : WAYS[KEYS.map((key) => Boolean(givenPoints(now, key)))]) +
    (options.transform ? ", and fits a transform" : "") +
    (b.estimates?.includes(null) ? "; your corrections stay" : "")
  );
}

const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));

/** In a job from elsewhere, each side may have an error of its own, or one for each point. */
export const SIDE_ERRORS = KEYS.map((key) => `${key}.max_error`);

/** The options for a and b the other way round. */
export function swapped({ "a.max_error": a, "b.max_error": b, matches, noise, ...options }) {
  return given({
    ...options,
    "a.max_error": b,
    "b.max_error": a,
    matches: matches?.map((pair) => pair.toReversed()),
    noise: Array.isArray(noise?.sigma) ? { ...noise, sigma: noise.sigma.toReversed() } : noise,
  });
}

/** The upload route's `options`. */
export function optionsOf(asked) {
  const input = asSent(asked),
    { sigma, max_error, "a.max_error": a, "b.max_error": b, ...options } = input.options;
  const sides = KEYS.map((key) => {
    const { labels, box } = input[key],
      keypoints = givenPoints(input, key);
    return [key, given({ keypoints, labels: keypoints && labels, box, max_error: max_error ?? { a, b }[key] })];
  });
  const templates = input.templates.map(({ keypoints, box, partial, storedId }) =>
    given({ keypoints, box, partial: partial || null, image_id: storedId }),
  );
  return {
    ...options,
    ...(sigma != null && { noise: { ...options.noise, sigma } }),
    ...Object.fromEntries(sides),
    ...(templates.length > 0 && { templates }),
  };
}

/** The reverse, for a job from elsewhere. What the page has no field for is kept as it is. */
export function settingsFrom({ noise = {}, ...options }) {
  const { sigma, ...rest } = noise,
    isOne = typeof sigma === "number",
    others = isOne ? rest : noise;
  return { ...options, ...(isOne && { sigma }), ...(Object.keys(others).length > 0 && { noise: others }) };
}

export function readingsOf(input) {
  const edited = (reading) => ({
    ...reading,
    notes: ["the points were edited on the page", ...reading.notes].slice(0, 16),
  });
  const files = KEYS.map((key) => [key, input[key].file]).filter(([, file]) => file?.reading);
  return Object.fromEntries(files.map(([key, { reading, isEdited }]) => [key, isEdited ? edited(reading) : reading]));
}

const address = () => new URL(".", location.href).href.replace(/\/$/, "");
const forShell = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/** By field, those that go with the request. */
export function imagesOf(input) {
  const { a, b, templates } = asSent(input),
    images = { a: a.image, b: b.image };
  templates.forEach(({ image, storedId }, index) => storedId || (images[`templates.${index}`] = image));
  return images;
}

/** By field. Different images of one name are told apart by a folder. */
export function pathsOf(input) {
  const images = imagesOf(input);
  const isShared = ({ id, name }) => Object.values(images).some((other) => other.name === name && other.id !== id);
  return Object.fromEntries(
    Object.entries(images).map(([key, image]) => [key, isShared(image) ? `${key}/${image.name}` : image.name]),
  );
}

export function asCurl(input) {
  // Within curl's own quotes, a name's commas and semicolons mean nothing.
  const image = ([key, path]) => `-F ${forShell(`image_${key}=@"./${path.replace(/["\\]/g, "\\$&")}"`)}`;
  const curl = `curl -sS -H 'Prefer: wait=60'${hasKey() ? ' -H "Authorization: Bearer $CERTMATCH_API_KEY"' : ""}`,
    jobs = forShell(`${address()}/v1/jobs/`);
  const words = [`${curl} ${jobs}upload`, ...Object.entries(pathsOf(input)).map(image), "-F 'options=<-' <<'OPTIONS'"];
  return [
    `submit() {\n${words.join(" \\\n  ")}\n${JSON.stringify(optionsOf(input))}\nOPTIONS\n}`,
    "job=$(submit)",
    `while printf %s "$job" | grep -q '"finished_at":null'; do`,
    `  job=$(${curl} ${jobs}"$(printf %s "$job" | cut -d '"' -f 4)")`,
    "done",
    `printf '%s\\n' "$job"\n`,
  ].join("\n");
}

function forPython(value) {
  if (Array.isArray(value)) return `[${value.map(forPython).join(", ")}]`;
  if (value == null || typeof value === "boolean") return value == null ? "None" : value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value)
    .map((entry) => entry.map(forPython).join(": "))
    .join(", ")}}`;
}

export function asPython(input) {
  const {
    a: { keypoints: pointsA, ...a },
    b: { keypoints: pointsB, ...b },
    ...options
  } = optionsOf(input);
  const paths = pathsOf(input),
    inputs = [paths.a, pointsA, paths.b, pointsB].map(forPython);
  options.templates?.forEach((template, index) => (template.image = paths[`templates.${index}`]));
  const named = Object.entries({ ...options, a, b })
    .map(([name, value]) => `${name}=${forPython(value)}`)
    .filter((text) => !text.endsWith("={}"));
  return [
    "from certmatch import Client\n",
    `with Client(${forPython(address())}) as client:${hasKey() ? "  # the key is read from CERTMATCH_API_KEY" : ""}`,
    "    result = client.certify(",
    ...[...inputs, ...named].map((text) => `        ${text},`),
    "    )",
    "points_a, points_b = result.trusted_points()\n",
  ].join("\n");
}
