/** The tools' buttons and keys, and the controls for the result, the channels and the planes. */

import { clamp } from "./camera.js";
import { button, element, input, make, rounded, say, select } from "./dom.js";
import { withUnit } from "./stage.js";
import { isTyping } from "./tools.js";

/** @import {Editor} from "./editor.js" */
/** @import {Channel, Kind, Point, Tool} from "./types.js" */

const BRUSH_STEP = 1.3;
const WIDEST_BRUSH = 128;

/** @param {Editor} editor */
export function startPanel(editor) {
  startDrawingControls(editor);
  startResultControls(editor);
  startChannels(editor);
  startPlanes(editor);
  startKeys(editor);
}

/** @param {string} id */
const buttonsIn = (id) => [...element(id).querySelectorAll("button")];

/** @param {Editor} editor */
function startDrawingControls(editor) {
  const tools = buttonsIn("tools").filter(({ dataset }) => dataset.tool);
  for (const tool of tools) {
    tool.onclick = () => {
      editor.tool = /** @type {Tool} */ (tool.dataset.tool);
      editor.changed();
    };
  }
  for (const tab of buttonsIn("kinds")) {
    tab.onclick = () => {
      editor.kind = /** @type {Kind} */ (tab.dataset.kind);
      editor.tool = editor.kind === "strokes" ? "brush" : "lasso";
      editor.changed();
    };
  }
  for (const action of ["undo", "redo", "place", "cancel", "resume"]) {
    button(action).onclick = () => editor.act(action);
  }
  button("fit").onclick = () => {
    editor.camera.fit();
    editor.moved();
  };
  input("size").oninput = () => editor.remember({ brush: 2 ** input("size").valueAsNumber });

  editor.addEventListener("change", () => {
    const { image, canUndo, canRedo, warnings } = editor.state;
    for (const tool of tools) tool.ariaPressed = String(tool.dataset.tool === editor.tool);
    for (const tab of buttonsIn("kinds"))
      tab.ariaPressed = String(tab.dataset.kind === editor.kind);
    button("undo").disabled = !canUndo && editor.hasHeardBack;
    button("redo").disabled = !canRedo && editor.hasHeardBack;
    input("size").valueAsNumber = Math.log2(editor.display.brush);
    say("warnings", warnings.map((text) => editor.inWords(text)).join("\n"));
    const sides = [image.width, image.height, ...(image.depth > 1 ? [image.depth] : [])];
    const pixel = image.unit
      ? `${withUnit(image.pixelWidth, image.unit)} a pixel`
      : "no pixel size";
    const isSquare = Math.abs(image.pixelHeight / image.pixelWidth - 1) < 0.001;
    const tall =
      isSquare || !image.unit ? "" : ` wide and ${withUnit(image.pixelHeight, image.unit)} tall`;
    const hasDepth = image.depth > 1 && image.unit;
    const planes = hasDepth ? `, planes ${withUnit(image.planeDistance, image.unit)} apart` : "";
    say("facts", `${sides.map((side) => rounded(side, 9)).join(" × ")} · ${pixel}${tall}${planes}`);
  });
}

/** @param {Editor} editor */
function startResultControls(editor) {
  /** @param {Record<string, string>} options */
  const set = (options) => editor.act("set", { options }, "options-error");
  const sizes = ["min_area", "fill_holes"];
  let shown = "";

  select("view").onchange = () => editor.show(select("view").value);
  input("visible").onchange = () => {
    editor.showsLabels = input("visible").checked;
    editor.moved();
  };
  input("opacity").oninput = () => editor.remember({ opacity: input("opacity").valueAsNumber });
  input("connected").onchange = () => set({ mode: input("connected").checked ? "objects" : "" });
  input("pretrained").onchange = () =>
    set({ features: input("pretrained").checked ? "pretrained" : "" });
  for (const name of sizes) input(name).onchange = () => set({ [name]: input(name).value });

  editor.addEventListener("change", () => {
    const { hasResult, image, isReview, model, note, options, usesIndex } = editor.state;
    select("view").value = editor.view;
    input("visible").checked = editor.showsLabels;
    input("opacity").valueAsNumber = editor.display.opacity;
    select("view").disabled = button("place").disabled = !hasResult;
    element("legend").hidden = ["labels", "outlines"].includes(editor.view);
    say("note", /^(Index:|Wrote )/.test(note) ? "" : editor.inWords(note));
    element("method").hidden = Boolean(model);
    element("clean-up").hidden = isReview;
    element("pretrained-label").hidden = !editor.start.hasPretrained;
    if (editor.hasHeardBack) {
      input("connected").checked = options.mode === "objects";
      input("pretrained").checked = Boolean(options.features);
    }
    input("connected").disabled = !usesIndex || Boolean(options.features);
    input("pretrained").disabled = options.mode === "objects";
    // A field keeps what was typed in it until the option itself changes.
    const stored = JSON.stringify(sizes.map((name) => options[name]));
    for (const name of sizes) {
      if (stored !== shown && document.activeElement !== input(name))
        input(name).value = options[name];
    }
    shown = stored;
    say("measure-unit", image.measureUnit);
  });
}

/**
 * @param {number} value
 * @param {string} title
 */
const numberField = (value, title) =>
  make("input", { type: "number", step: "any", value: String(value), title });

/** @param {Editor} editor */
function startChannels(editor) {
  let listed = "";

  /** @param {Channel} channel */
  function rowOf(channel) {
    const name = editor.state.image.channelNames[channel.number];
    const visible = make("input", { type: "checkbox", checked: channel.visible });
    const colour = make("input", { type: "color", value: channel.colour, title: "Its colour" });
    const low = numberField(channel.low, "Shown as black");
    const high = numberField(channel.high, "Shown brightest");
    const row = make(
      "div",
      { className: "row" },
      make("label", { className: "grow", title: name }, make("span", {}, visible), name),
      colour,
      low,
      high,
    );
    row.onchange = () => {
      if (Number.isNaN(low.valueAsNumber + high.valueAsNumber)) return;
      const range = { low: low.valueAsNumber, high: high.valueAsNumber };
      const changed = { ...channel, ...range, visible: visible.checked, colour: colour.value };
      editor.remember({ channels: editor.display.channels.with(channel.number, changed) });
    };
    return row;
  }

  editor.addEventListener("change", () => {
    const { channels, channelsOf } = editor.display;
    if (channelsOf !== listed)
      element("channels").replaceChildren(
        ...channels.toSorted((a, b) => Number(b.visible) - Number(a.visible)).map(rowOf),
      );
    listed = channelsOf;
  });
}

/** @param {Editor} editor */
function startPlanes(editor) {
  const drawn = select("drawn-planes");
  let listed = "";

  input("z").oninput = () => editor.step(input("z").valueAsNumber - editor.plane.z, 0);
  input("time").oninput = () => {
    editor.step(
      0,
      input("time").valueAsNumber - editor.state.image.times.indexOf(editor.plane.time),
    );
  };
  drawn.onchange = () => {
    const [time, z] = JSON.parse(drawn.value);
    editor.plane = { time, z };
    drawn.value = "";
    editor.changed();
  };

  editor.addEventListener("change", () => {
    const { depth, times } = editor.state.image;
    element("planes").hidden = depth * times.length === 1;
    element("z-label").hidden = depth === 1;
    element("time-label").hidden = times.length === 1;
    Object.assign(input("z"), { max: depth - 1, value: editor.plane.z });
    Object.assign(input("time"), {
      max: times.length - 1,
      value: times.indexOf(editor.plane.time),
    });
    say("z-text", String(editor.plane.z));
    say("time-text", String(editor.plane.time));
    const planes = editor.state.planes.filter(([time]) => times.includes(time));
    if (JSON.stringify(planes) === listed) return;
    listed = JSON.stringify(planes);
    const entries = planes.map(([time, z]) => {
      const words = [
        ...(times.length > 1 ? [`time ${time}`] : []),
        ...(depth > 1 ? [`plane ${z}`] : []),
      ];
      return new Option(words.join(", "), JSON.stringify([time, z]));
    });
    drawn.replaceChildren(Object.assign(new Option("Drawn on…", ""), { hidden: true }), ...entries);
    drawn.value = "";
    drawn.hidden = !planes.length;
  });
}

/** @param {Editor} editor */
function startKeys(editor) {
  const { camera } = editor;
  /** @param {string} selector */
  const click = (selector) => () => {
    const target = /** @type {HTMLElement} */ (document.querySelector(selector));
    if (target.checkVisibility()) target.click();
  };
  /** @param {number} factor */
  const resize = (factor) => () =>
    editor.remember({ brush: clamp(editor.display.brush * factor, 1, WIDEST_BRUSH) });
  /** @param {number} factor */
  const zoom = (factor) => () => {
    /** @type {Point} */
    const middle = [camera.width / 2, camera.height / 2];
    camera.move(middle, middle, factor);
    editor.moved();
  };
  /** @type {Record<string, (() => void) | undefined>} */
  const keys = {
    a: click("#add"),
    p: click("[data-tool=brush]"),
    e: click("[data-tool=eraser]"),
    l: click("[data-tool=lasso]"),
    r: click("[data-tool=rectangle]"),
    c: click("[data-tool=circle]"),
    z: click("[data-tool=move]"),
    f: click("#fit"),
    v: click("#visible"),
    n: click("#place"),
    y: click("#accept"),
    x: click("#reject"),
    pageup: click("#previous"),
    pagedown: click("#next"),
    "[": resize(1 / BRUSH_STEP),
    "]": resize(BRUSH_STEP),
    "+": zoom(2),
    "=": zoom(2),
    "-": zoom(0.5),
    arrowup: () => editor.step(1, 0),
    arrowdown: () => editor.step(-1, 0),
    arrowright: () => editor.step(0, 1),
    arrowleft: () => editor.step(0, -1),
    "control z": click("#undo"),
    "control shift z": click("#redo"),
    "control y": click("#redo"),
    "control e": click("#export"),
  };
  for (let number = 1; number <= 9; number++) {
    keys[number] = () => editor.names[number - 1] && editor.choose(editor.names[number - 1].name);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    // AltGr, which types brackets on many keyboards, comes as Control and Alt.
    const hasControl = (event.ctrlKey && !event.altKey) || event.metaKey;
    const held = hasControl ? (event.shiftKey ? "control shift " : "control ") : "";
    const action = keys[held + event.key.toLowerCase()];
    const hasOwnArrows =
      event.target instanceof Element && event.target.matches("select, [type=range]");
    if (!action || isTyping(event) || (hasOwnArrows && event.key.startsWith("Arrow"))) return;
    event.preventDefault();
    action();
  }
  addEventListener("keydown", onKey, { signal: editor.signal });
}
