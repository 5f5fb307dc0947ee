/** Asking how to read an image. */

import { button, dialog, element, make, say } from "./dom.js";
import { inWords } from "./editor.js";
import { outbox } from "./server.js";

/** @import {Place, Start} from "./types.js" */

/**
 * Ask until the server accepts the options, or the user gives up.
 * @param {Start} start
 * @param {Place} place
 * @param {Record<string, string | undefined>} current
 * @param {string} message
 * @returns {Promise<boolean>}
 */
export function askHowToRead(start, place, current, message) {
  const box = dialog("reading-dialog");
  // An image's own panel has the clean-up.
  const asked = start.fields.filter(({ isReading }) => isReading || !place.image);
  if (place.folder) message += " These settings hold for all images of the folder.";
  const fields = asked.map(({ name }) =>
    make("input", { type: "text", name, value: current[name] ?? "" }),
  );
  const rows = asked.map(({ label, help }, number) =>
    make("label", {}, label, fields[number], make("span", { className: "faint" }, help)),
  );
  element("reading-fields").replaceChildren(...rows);
  say("reading-message", inWords(message, start));
  say("reading-error", "");
  button("reading-cancel").onclick = () => box.close("");
  box.onsubmit = async (event) => {
    event.preventDefault();
    // A field that was not shown filled, and is left so, keeps whatever the command gave.
    const changed = fields.filter(({ name, value }) => value !== (current[name] ?? ""));
    const options = Object.fromEntries(changed.map(({ name, value }) => [name, value]));
    try {
      await outbox.send("set", { ...place, options });
      box.close("yes");
    } catch (error) {
      say("reading-error", inWords(/** @type {Error} */ (error).message, start));
    }
  };
  box.returnValue = "";
  box.showModal();
  fields.find(({ name }) => message.includes(`\`${name}=`))?.focus();
  return new Promise((resolve) => {
    box.onclose = () => resolve(box.returnValue === "yes");
  });
}
