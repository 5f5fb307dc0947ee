/** Small helpers for the document. Text only ever goes in as text. */

/** @param {string} id */
export function element(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`The page has no element ${id}`);
  return found;
}

/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (element(id));
/** @param {string} id */
export const button = (id) => /** @type {HTMLButtonElement} */ (element(id));
/** @param {string} id */
export const select = (id) => /** @type {HTMLSelectElement} */ (element(id));
/** @param {string} id */
export const canvas = (id) => /** @type {HTMLCanvasElement} */ (element(id));
/** @param {string} id */
export const dialog = (id) => /** @type {HTMLDialogElement} */ (element(id));
/** @param {string} id */
export const link = (id) => /** @type {HTMLAnchorElement} */ (element(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Set an element's text, unless it has that already; a selection in it then survives.
 * @param {string} id
 * @param {string} text
 */
export function say(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/**
 * Show a text across the top of the page, or with none hide it.
 * @param {"connection" | "problem"} id
 * @param {string} text
 */
export function banner(id, text) {
  if (element(id).textContent === text) return;
  say(id, text);
  element(id).hidden = !text;
  dispatchEvent(new Event("banner"));
}

/**
 * @param {string} id
 * @param {import("./types.js").Reports["step"]} step
 */
export function showProgress(id, step) {
  if (step?.done) /** @type {HTMLProgressElement} */ (element(id)).value = step.done / step.total;
  else element(id).removeAttribute("value");
}

/**
 * @param {string} question
 * @param {string} answer The text of the button that agrees.
 * @returns {Promise<boolean>}
 */
export function ask(question, answer) {
  say("question-text", question);
  say("agree", answer);
  const box = dialog("question");
  box.returnValue = "";
  box.showModal();
  return new Promise((resolve) => {
    box.onclose = () => resolve(box.returnValue === "yes");
  });
}

/** @param {import("./types.js").Place} place */
export function addressOf({ folder, image, isReview }) {
  const parts = {
    ...(folder && { folder }),
    ...(image && { image }),
    ...(isReview && { review: "1" }),
  };
  return `#${new URLSearchParams(parts)}`;
}

/**
 * On a Mac, a click with Control is one too.
 * @param {MouseEvent} event
 */
export const isRightClick = ({ button, ctrlKey }) => button === 2 || (button === 0 && ctrlKey);

/** @param {string} path */
export const baseName = (path) => path.split(/[/\\]/).findLast(Boolean) ?? path;

/** @param {number} number */
export const rounded = (number, digits = 3) =>
  number.toLocaleString("en", { maximumSignificantDigits: digits });
