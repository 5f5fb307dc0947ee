/** The table of classes or regions. */

import { ask, button, canvas, element, make, say } from "./dom.js";

/** @import {Editor} from "./editor.js" */
/** @import {Named} from "./types.js" */

/** @param {Editor} editor */
export function startNames(editor) {
  const body = /** @type {HTMLTableElement} */ (element("names")).tBodies[0];
  let listed = "";
  let toRename = "";
  /** @type {Map<string, HTMLTableRowElement>} */
  let rows = new Map();

  function update() {
    const { chosen, display, kind, names } = editor;
    const isRegions = kind === "regions";
    say(
      "names-title",
      { regions: "Region", outlines: "Objects", strokes: "Class", edits: "Class" }[kind],
    );
    say("add", isRegions ? "Add a region" : "Add a class");
    element("add").hidden = kind === "outlines";
    for (const heading of element("names").querySelectorAll("th[title]"))
      heading.toggleAttribute(
        "hidden",
        isRegions || kind === "outlines" || Boolean(editor.state.model),
      );
    // Once there are check points, their accuracy takes the place of the score.
    const isChecked = editor.state.checks.answered >= editor.state.checks.fewest;
    element("score-title").hidden ||= isChecked;
    // A row that is typed in must stay, or the rest of the name would go to the shortcuts.
    const isRenaming = body.querySelector("[type=text]:not([readonly])") !== null;
    const key = JSON.stringify([kind, names.map(({ name }) => name)]);
    if (key !== listed && !isRenaming) {
      rows = new Map(names.map((entry) => [entry.name, rowOf(editor, entry)]));
      body.replaceChildren(...rows.values());
      listed = key;
    }
    for (const { name, colour, share, score } of names) {
      const row = rows.get(name);
      if (!row) continue;
      const [visible, swatch, text] = row.querySelectorAll("input");
      row.classList.toggle("chosen", name === chosen);
      visible.checked = !display.hidden.includes(name);
      if (document.activeElement !== swatch) swatch.value = colour;
      const [, , , shareCell, scoreCell] = row.cells;
      shareCell.textContent = share === null ? "" : `≈${(100 * share).toFixed(1)}%`;
      scoreCell.textContent = score === null || isChecked ? "" : `${(100 * score).toFixed(0)}%`;
      // In an older state, the same name may still be that of the class before.
      if (name === toRename && editor.hasHeardBack) {
        toRename = "";
        beginRenaming(text);
      }
    }
  }

  button("add").onclick = async () => {
    const answer = await editor.act("add", { kind: editor.kind });
    if (!answer?.name) return;
    toRename = answer.name;
    editor.choose(answer.name);
  };
  editor.addEventListener("change", update);
}

/** @param {HTMLInputElement} field */
function beginRenaming(field) {
  field.readOnly = false;
  field.focus();
  field.select();
}

/**
 * @param {Editor} editor
 * @param {Named} entry
 */
function rowOf(editor, { name }) {
  const { kind } = editor;
  const visible = make("input", { type: "checkbox", title: "Show it" });
  visible.onchange = () => editor.setHidden(name, !visible.checked);
  const swatch = make("input", { type: "color", title: "Change its colour" });
  swatch.onchange = () => editor.act("recolour", { kind, name, colour: swatch.value });

  const text = make("input", {
    type: "text",
    value: name,
    readOnly: true,
    ariaLabel: "Name",
    title: "Double-click to rename it",
  });
  text.ondblclick = () => beginRenaming(text);
  text.onkeydown = ({ key }) => {
    if (key === "Escape") text.value = name;
    if (key === "Enter" && text.readOnly) beginRenaming(text);
    else if (key === "Enter" || key === "Escape") canvas("glass").focus();
  };
  text.onblur = async () => {
    const to = text.value.trim().replace(/\s+/g, " ");
    if (text.readOnly) return;
    text.readOnly = true;
    if (to === name) return editor.changed();
    const renaming = editor.act("rename", { kind, name, to });
    if (to) editor.choose(to); // The click that ends the typing may begin a stroke.
    const answer = await renaming;
    if (!answer) text.value = name;
    if (editor.chosen === to) editor.choose(answer?.name ?? name);
  };

  const remove = make("button", { title: "Delete it", ariaLabel: `Delete ${name}` }, "×");
  remove.onclick = async () => {
    const isDrawn = editor.names.some((entry) => entry.name === name && entry.isDrawn);
    if (
      isDrawn &&
      !(await ask(`Delete “${name}” and all that is drawn in it on this image?`, "Delete"))
    )
      return;
    editor.act("remove", { kind, name });
  };
  const row = make("tr");
  for (const content of [visible, swatch, text, "", "", remove]) row.insertCell().append(content);
  row.onpointerdown = ({ target }) => target === visible || editor.choose(name);
  return row;
}
