/** The counted objects: their fields, their outlines on the image, and the figures of one. */

import { clamp } from "./camera.js";
import { canvas, element, input, isRightClick, make, rounded, say, select } from "./dom.js";
import { pathOf } from "./layers.js";
import { addressFor, request } from "./server.js";

/** @import {Editor} from "./editor.js" */
/** @import {ObjectsInView} from "./types.js" */

const RESTING_MILLISECONDS = 120;
const MOST_CLICK_TRAVEL = 4;
const UNCOLOURED = /^(id|name|value|region|date|time|[xyz](_min|_max)?)$/;

/** @param {import("./types.js").Display} display */
export const countingFields = ({ count, split, ring, positive }) => ({
  count,
  split,
  ring,
  positive,
});

export class Objects {
  /** @type {ObjectsInView["table"]} */
  #table = {};
  /** @type {{row: number, path: Path2D}[]} */
  #shapes = [];
  #address = "";
  #version = "";
  #resting = 0;
  #picked = 0;
  #isTooWide = false;
  /** Whether the objects in view have arrived, or there are none to wait for. */
  isFresh = true;

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
    const { signal } = editor;
    element("counting").onchange = ({ target }) => {
      if (target === select("colour-by")) return editor.moved();
      editor.remember({
        count: input("count").checked,
        split: input("split").checked,
        ring: input("ring").value,
        positive: input("positive").value,
      });
    };
    let askedFor = "";
    editor.addEventListener("change", () => {
      const fields = countingFields(editor.display);
      const key = JSON.stringify([editor.state.name, fields]);
      if (key !== askedFor && (fields.count || askedFor)) {
        askedFor = key;
        editor.act("count", fields, "count-error");
      }
      this.#showFields();
    });
    let down = { x: 0, y: 0 };
    const glass = canvas("glass");
    glass.addEventListener("pointerdown", ({ x, y }) => (down = { x, y }), { signal });
    glass.addEventListener(
      "pointerup",
      (event) => {
        const isClick = Math.hypot(event.x - down.x, event.y - down.y) < MOST_CLICK_TRAVEL;
        if (isClick && (editor.tool === "move" || isRightClick(event))) this.#pick(event);
      },
      { signal },
    );
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    this.#refresh();
    const { camera, display, showsLabels } = this.editor;
    if (!showsLabels) return;
    const colourOf = this.#colours();
    for (const { row, path } of this.#shapes) {
      if (display.hidden.includes(String(this.#table.name[row]))) continue;
      const isPicked = this.#table.id[row] === this.#picked;
      pen.fillStyle = colourOf(row);
      pen.globalAlpha = select("colour-by").value ? display.opacity : 0;
      pen.fill(path, "evenodd");
      pen.globalAlpha = 1;
      pen.strokeStyle = isPicked ? "#fff" : pen.fillStyle;
      pen.lineWidth = (isPicked ? 3 : 1.5) / camera.zoom;
      pen.stroke(path);
    }
  }

  /** Whether outlines are on the screen, which the labels would hide. */
  get areShown() {
    return this.#shapes.length > 0 && this.editor.view === "labels";
  }

  /** @returns {(row: number) => string} */
  #colours() {
    const values = this.#table[select("colour-by").value]?.map((cell) => Number(cell ?? NaN));
    if (!values) {
      say("colour-range", "");
      const byName = new Map(this.editor.state.names.edits.map((one) => [one.name, one.colour]));
      return (row) => byName.get(String(this.#table.name[row])) ?? "#fff";
    }
    const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
    const [low, high] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)] ?? 0);
    say("colour-range", `blue ${rounded(low)}, yellow ${rounded(high)}`);
    return (row) => {
      if (!Number.isFinite(values[row])) return "#888";
      const share = clamp((values[row] - low) / (high - low || 1), 0, 1);
      return `color-mix(in oklab, #ffe600 ${100 * share}%, #0050ff)`;
    };
  }

  #refresh() {
    const { camera, plane, signal, state } = this.editor;
    const version = JSON.stringify([state.name, state.counted.version, plane]);
    if (version !== this.#version) this.#take(null);
    this.#version = version;
    const view = { document: state.name, ...plane, level: 0, ...camera.visible(1) };
    const address = addressFor("objects", { ...view, version: state.counted.version });
    if (address === this.#address) return;
    this.#address = address;
    clearTimeout(this.#resting);
    this.isFresh = !state.counted.classes.length;
    if (this.isFresh) return;
    this.#resting = setTimeout(async () => {
      const found = await request(address, { signal }).then(
        (response) => response.json(),
        () => ({}),
      );
      if (address !== this.#address || signal.aborted) return;
      this.#take(found.table ? found : null);
      this.#isTooWide = !found.table;
      this.isFresh = true;
      this.editor.changed();
    }, RESTING_MILLISECONDS);
  }

  /** @param {ObjectsInView | null} found */
  #take(found) {
    this.#table = found?.table ?? {};
    this.#shapes = found?.outlines.map(({ row, rings }) => ({ row, path: pathOf(rings) })) ?? [];
    this.#showPicked();
    if (!found) return;
    const { value } = select("colour-by");
    const columns = Object.keys(found.table).filter((title) => !UNCOLOURED.test(title));
    const [, ...listed] = select("colour-by").options; // The first is "Colour by class".
    if (columns.join() === listed.map((option) => option.value).join()) return;
    const options = columns.map((title) => make("option", { selected: title === value }, title));
    select("colour-by").replaceChildren(
      make("option", { value: "" }, "Colour by class"),
      ...options,
    );
  }

  /** @param {PointerEvent} event */
  #pick({ offsetX, offsetY }) {
    const [x, y] = this.editor.camera.toImage([offsetX, offsetY]);
    const pen = /** @type {CanvasRenderingContext2D} */ (make("canvas").getContext("2d"));
    const shape = this.#shapes.find(({ path }) => pen.isPointInPath(path, x, y, "evenodd"));
    this.#picked = shape ? Number(this.#table.id[shape.row]) : 0;
    this.#showPicked();
    this.editor.moved();
  }

  #showPicked() {
    const row = this.#table.id?.indexOf(this.#picked) ?? -1;
    element("picked").hidden = row < 0;
    if (row < 0) return;
    const rows = Object.entries(this.#table).map(([title, cells]) => {
      const cell = cells[row];
      const text = typeof cell === "number" ? rounded(cell, Number.isInteger(cell) ? 15 : 4) : cell;
      return make("tr", {}, make("th", {}, title), make("td", {}, String(text ?? "")));
    });
    element("picked").replaceChildren(make("table", {}, ...rows));
  }

  #showFields() {
    const { display, state } = this.editor;
    input("count").checked = display.count;
    input("split").checked = display.split;
    input("split").disabled = !display.count;
    element("count-fields").hidden = !display.count;
    for (const name of /** @type {const} */ (["ring", "positive"]))
      if (document.activeElement !== input(name)) input(name).value = display[name];
    const counts = state.counted.classes.map(({ name, count, positive }) => {
      const graded = positive === null ? "" : ` (${rounded(positive, 15)} positive)`;
      return `${name}: ${rounded(count, 15)}${graded}`;
    });
    const advice = this.#isTooWide ? "Zoom in to see them." : "Right-click one for its figures.";
    const waiting = state.running.includes("count") ? "Counting…" : "";
    say("count-text", counts.length ? `${counts.join(", ")}. ${advice}` : waiting);
    say("count-problem", this.editor.inWords(state.counted.problem));
  }
}
