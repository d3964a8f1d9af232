// The work as a request: to send, or to copy as curl or Python.
import { hasKey } from "./service.js";
import { KEYS } from "./work.js";

const WAYS = {
  "true,true": "matches a's points with b's",
  "true,false": "transfers a's points to b",
  "false,false": "finds points on both images, and matches them",
  "false,true": "needs points on a too, or a and b swapped",
};

export const wayOf = ({ a, b }) =>
  a.image && b.image ? WAYS[[a, b].map((side) => side.points.length > 0)] : "needs two images; points are optional";

const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));

/** The upload route's `options`. */
export function optionsOf(input) {
  const { sigma, ...options } = input.options;
  const sides = KEYS.map((key) => {
    const { points, labels, box } = input[key];
    return [key, given({ keypoints: points.length ? points : null, labels, box })];
  });
  return { ...options, ...(sigma != null && { noise: { ...options.noise, sigma } }), ...Object.fromEntries(sides) };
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

export function asCurl(input) {
  // Within curl's own quotes, a name's commas and semicolons mean nothing.
  const image = (key) => `-F ${forShell(`image_${key}=@"./${input[key].image.name.replace(/["\\]/g, "\\$&")}"`)}`;
  const words = [
    `curl ${forShell(`${address()}/v1/jobs/upload`)} -H 'Prefer: wait=60'`,
    ...(hasKey() ? ['-H "Authorization: Bearer $CERTMATCH_API_KEY"'] : []),
    ...KEYS.map(image),
    "-F 'options=<-' <<'OPTIONS'",
  ];
  return `${words.join(" \\\n  ")}\n${JSON.stringify(optionsOf(input))}\nOPTIONS\n`;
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
  const inputs = [input.a.image.name, pointsA, input.b.image.name, pointsB].map(forPython);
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
