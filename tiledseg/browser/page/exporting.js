/** The export's fields, its command, and the table of what it found. */

import { ask, button, dialog, element, input, make, rounded, say } from "./dom.js";
import { countingFields } from "./objects.js";
import { addressFor, outbox } from "./server.js";

/** @import {Editor} from "./editor.js" */
/** @import {Exported} from "./types.js" */

/** @param {Editor} editor */
export function startExporting(editor) {
  const boxes = [...element("suffixes").querySelectorAll("input")];
  const section = /** @type {HTMLDetailsElement} */ (element("command-section"));
  let isAwaited = false;
  let commandIsFor = "";
  let failure = "";

  /** The usual name is shown without its folder, if a relative name would lead there. */
  function usualStem() {
    const { exportStem } = editor.state;
    const { home } = editor.start;
    const isInHome = [`${home}/`, `${home}\\`].some((start) => exportStem.startsWith(start));
    return isInHome ? exportStem.slice(home.length + 1) : exportStem;
  }

  function fields() {
    const { stem, suffixes } = editor.display;
    return { stem: stem || usualStem(), suffixes, ...countingFields(editor.display) };
  }

  element("exporting").onchange = () => {
    editor.remember({
      suffixes: boxes.filter(({ checked }) => checked).map(({ value }) => value),
      stem: input("stem").value === usualStem() ? "" : input("stem").value,
    });
  };

  button("export").onclick = async () => {
    let answer = await editor.act("export", fields(), "export-error");
    if (answer?.existing) {
      if (!(await ask(`Replace ${answer.existing.join(", ")}?`, "Replace"))) return;
      answer = await editor.act("export", { ...fields(), overwrite: true }, "export-error");
    }
    isAwaited = answer !== null;
    editor.changed();
  };

  async function showCommand() {
    const { hasResult, names, options } = editor.state;
    const key = JSON.stringify([fields(), names, hasResult, options]);
    if (!section.open || key === commandIsFor) return;
    commandIsFor = key;
    const asking = outbox.send("export", { ...editor.place, ...fields(), isDryRun: true });
    const answer = await asking.catch(() => null);
    say("command", answer?.command ?? "");
    editor.moved();
  }
  section.ontoggle = () => showCommand().then(() => section.scrollIntoView({ block: "nearest" }));

  editor.addEventListener("change", () => {
    const { display, state } = editor;
    element("exporting").hidden = state.isReview;
    for (const box of boxes) box.checked = display.suffixes.includes(box.value);
    if (document.activeElement !== input("stem")) input("stem").value = fields().stem;
    button("export").disabled = !state.hasResult || state.running.includes("export");
    if ((state.failures.export ?? "") !== failure) {
      failure = state.failures.export ?? "";
      say("export-error", editor.inWords(failure));
    }
    if (isAwaited && editor.hasHeardBack && !state.running.includes("export")) {
      isAwaited = false;
      if (state.exported) showAreas(state.exported, state.name);
    }
    if (!state.isReview) showCommand();
  });
}

/**
 * @param {Exported} exported
 * @param {string} document
 */
function showAreas({ files, rows }, document) {
  const links = files.map(({ path, name, isFile }) => {
    if (!isFile) return make("span", { title: path }, name);
    return make(
      "a",
      { href: addressFor("download", { document, path }), title: `Download ${path}` },
      `↓ ${name}`,
    );
  });
  element("files").replaceChildren(...links);
  const folder = files[0].path.slice(0, -files[0].name.length);
  const zarr = files.every(({ isFile }) => isFile)
    ? ""
    : " An OME-Zarr is a folder, so it cannot be downloaded.";
  say("files-folder", `These are in ${folder} on the server.${zarr}`);
  const columns = Object.keys(rows[0] ?? {});
  /** @param {string | number | null} value */
  const asText = (value) => (typeof value === "number" ? rounded(value, 15) : String(value ?? ""));
  element("area-table").replaceChildren(
    make("tr", {}, ...columns.map((column) => make("th", {}, column))),
    ...rows.map((row) =>
      make("tr", {}, ...columns.map((column) => make("td", {}, asText(row[column])))),
    ),
  );
  dialog("areas").showModal();
}
