// Names and labels are users' text, so only textContent is ever set.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A message beside `place`, such as "a.points" or "run". Empty text takes it away. */
export function say(place, text = "", isCalm = false) {
  const message = $(`[data-for="${place}"]`);
  if (message.textContent !== text) message.textContent = text;
  message.classList.toggle("calm", isCalm);
}

/** Brings the message into view, too. */
export function complain(place, text) {
  say(place, text);
  const message = $(`[data-for="${place}"]`);
  if (message.closest("#settings")) reveal($("#show-settings"), true);
  message.scrollIntoView({ block: "nearest" });
}

export function reveal(button, isOpen = button.ariaExpanded !== "true") {
  button.ariaExpanded = String(isOpen);
  $(`#${button.getAttribute("aria-controls")}`).hidden = !isOpen;
}

/** A handler whose failure, or the text that it gives, is shown beside `place`. */
export function reported(place, action) {
  return async (...inputs) => {
    say(place);
    try {
      const outcome = await action(...inputs);
      if (typeof outcome === "string") say(place, outcome, true);
    } catch (error) {
      complain(place, error.message);
    }
  };
}

/** Never while the user types in it. */
export function fill(input, value) {
  if (!input.dataset.typing) input.value = value;
}
document.addEventListener("input", ({ target }) => target.matches("input") && (target.dataset.typing = "1"), true);
for (const event of ["change", "focusout"])
  document.addEventListener(event, ({ target }) => delete target.dataset?.typing, true);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
