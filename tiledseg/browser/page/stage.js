/** Painting the view: the image, its labels and marks, the scale bar and the overview. */

import { canvas, element, rounded, say } from "./dom.js";
import { Labels, Marks, Tiles } from "./layers.js";
import { Objects } from "./objects.js";
import { showStatus } from "./status.js";

/** @import {Editor} from "./editor.js" */
/** @import {ImageFacts, Kind, Stroke} from "./types.js" */

const OVERVIEW_SIDE = 150;
const LONGEST_BAR = 130;
const NEW_CLASS_COLOUR = "#0072b2";

/** @param {Editor} editor */
export function startStage(editor) {
  const { camera, signal } = editor;
  const tiles = new Tiles(editor);
  const labels = new Labels(editor);
  const marks = new Marks(editor);
  const objects = new Objects(editor);
  let isDue = false;

  function paint() {
    isDue = false;
    if (signal.aborted) return;
    marks.refresh();
    const pen = camera.begin(canvas("picture"));
    pen.save();
    pen.rect(0, 0, camera.image.width, camera.image.height);
    pen.clip();
    const whole = tiles.draw(pen);
    // Under objects' outlines the labels are clipped away, but still fetched for the status.
    pen.save();
    if (objects.areShown) pen.clip(new Path2D());
    if (!editor.checkPoint) labels.draw(pen);
    pen.restore();
    if (!editor.checkPoint) objects.draw(pen);
    pen.restore();
    if (editor.checkPoint) {
      paintCross(pen, editor);
    } else {
      paintMarks(pen, editor, marks);
      paintPlace(pen, editor);
    }
    paintOverview(editor, whole);
    showScale(editor);
    showStatus(editor, tiles, labels, objects);
  }

  function measure() {
    camera.width = canvas("glass").clientWidth || 1;
    camera.height = canvas("glass").clientHeight || 1;
    editor.moved();
  }

  editor.addEventListener("move", () => {
    if (!isDue) requestAnimationFrame(paint);
    isDue = true;
  });
  addEventListener("banner", () => editor.moved(), { signal });
  const observer = new ResizeObserver(measure);
  observer.observe(canvas("glass"));
  signal.addEventListener("abort", () => observer.disconnect());
  measure();
  camera.fit();

  /** @param {PointerEvent} event */
  function goThere(event) {
    if (!event.buttons) return;
    const scale = camera.image.width / canvas("overview").clientWidth;
    camera.centre([event.offsetX * scale, event.offsetY * scale]);
    editor.moved();
  }
  canvas("overview").onpointerdown = canvas("overview").onpointermove = goThere;
}

/**
 * @param {Editor} editor
 * @param {Kind} kind
 * @param {string} name
 */
function colourOf(editor, kind, name) {
  return editor.state.names[kind].find((entry) => entry.name === name)?.colour ?? NEW_CLASS_COLOUR;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Editor} editor
 * @param {Marks} marks
 */
function paintMarks(pen, editor, marks) {
  const pixel = 1 / editor.camera.zoom;
  for (const { kind, name, area, outline, corner } of marks.shapes) {
    if (editor.display.hidden.includes(name)) continue;
    const colour = colourOf(editor, kind, name);
    // A pale edge keeps a mark apart from labels of its own colour.
    pen.setLineDash([]);
    pen.strokeStyle = kind === "regions" ? "#000a" : "#fffc";
    pen.lineWidth = (kind === "regions" ? 4 : 3) * pixel;
    pen.stroke(outline);
    pen.fillStyle = pen.strokeStyle = colour;
    pen.globalAlpha = { strokes: 0.75, edits: 0.2, regions: 0, outlines: 0.15 }[kind];
    pen.fill(area, "evenodd");
    pen.globalAlpha = 1;
    pen.setLineDash(kind === "edits" ? [5 * pixel, 5 * pixel] : []);
    pen.lineWidth = (kind === "strokes" ? 1.5 : 2) * pixel;
    pen.stroke(outline);
    if (kind === "regions") paintName(pen, name, corner, pixel);
  }
  pen.setLineDash([]);
  for (const { stroke } of editor.unconfirmed) {
    const isHere = stroke.time === editor.plane.time && stroke.z === editor.plane.z;
    if (isHere || stroke.kind === "regions") paintStroke(pen, editor, stroke);
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} name
 * @param {number[]} corner
 * @param {number} pixel
 */
function paintName(pen, name, [x, y], pixel) {
  pen.save();
  pen.translate(x, y);
  pen.scale(pixel, pixel);
  Object.assign(pen, {
    font: "600 13px system-ui",
    lineWidth: 4,
    strokeStyle: "#000c",
    fillStyle: "#fff",
  });
  pen.strokeText(name, 2, -7);
  pen.fillText(name, 2, -7);
  pen.restore();
}

/**
 * Paint a stroke from its points, as it is drawn and until the server has it.
 * @param {CanvasRenderingContext2D} pen
 * @param {Editor} editor
 * @param {Stroke} stroke
 */
export function paintStroke(pen, editor, { kind, name, points, size, tool }) {
  const [firstX, firstY] = points[0];
  const [lastX, lastY] = points[points.length - 1];
  const pixel = 1 / editor.camera.zoom;
  pen.fillStyle = pen.strokeStyle = tool === "eraser" ? "#ffffff90" : colourOf(editor, kind, name);
  pen.beginPath();
  if (tool === "rectangle") {
    pen.rect(firstX, firstY, lastX - firstX, lastY - firstY);
  } else if (tool === "circle") {
    pen.arc(firstX, firstY, Math.hypot(lastX - firstX, lastY - firstY), 0, 2 * Math.PI);
  } else {
    pen.moveTo(firstX + 0.01, firstY);
    for (const [x, y] of points) pen.lineTo(x, y);
  }
  const isBrush = tool === "brush" || tool === "eraser";
  pen.lineWidth = isBrush ? Math.max(size, 1.5 * pixel) : 2 * pixel;
  pen.stroke();
  if (isBrush) return;
  pen.globalAlpha = 0.25;
  pen.fill();
  pen.globalAlpha = 1;
}

/**
 * Paint a ring that shows on any background.
 * @param {CanvasRenderingContext2D} pen
 * @param {number[]} centre
 * @param {number} radius
 * @param {number} width
 */
export function paintRing(pen, [x, y], radius, width) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  trace(pen, "#000b", 2.5 * width);
  trace(pen, "#fff", width);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} colour
 * @param {number} width
 */
function trace(pen, colour, width) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Editor} editor
 */
function paintPlace(pen, { camera, plane, state: { place } }) {
  if (place?.time !== plane.time || place.z !== plane.z) return;
  paintRing(pen, [place.x + 0.5, place.y + 0.5], 30 / camera.zoom, 2 / camera.zoom);
}

/**
 * Paint four arms that point at the check point, and leave its own pixel clear.
 * @param {CanvasRenderingContext2D} pen
 * @param {Editor} editor
 */
function paintCross(pen, { camera, checkPoint, plane }) {
  if (checkPoint?.time !== plane.time || checkPoint.z !== plane.z) return;
  const [x, y] = [checkPoint.x + 0.5, checkPoint.y + 0.5];
  const near = 0.5 + 4 / camera.zoom;
  const far = near + 22 / camera.zoom;
  pen.beginPath();
  for (const side of [-1, 1]) {
    pen.moveTo(x + side * near, y);
    pen.lineTo(x + side * far, y);
    pen.moveTo(x, y + side * near);
    pen.lineTo(x, y + side * far);
  }
  trace(pen, "#000", 4 / camera.zoom);
  trace(pen, "#ffe600", 2 / camera.zoom);
}

/**
 * @param {Editor} editor
 * @param {ImageBitmap | undefined} whole
 */
function paintOverview({ camera }, whole) {
  const { width, height } = camera.image;
  const { left, top, right, bottom } = camera.visible(1);
  const map = canvas("overview");
  map.hidden = !whole || (right - left) * (bottom - top) > 0.9 * width * height;
  if (!whole || map.hidden) return;
  const scale = (OVERVIEW_SIDE * devicePixelRatio) / Math.max(width, height);
  map.width = Math.max(width * scale, 1);
  map.height = Math.max(height * scale, 1);
  map.style.width = `${map.width / devicePixelRatio + 2}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (map.getContext("2d"));
  pen.drawImage(whole, 0, 0, map.width, map.height);
  pen.rect(left * scale, top * scale, (right - left) * scale, (bottom - top) * scale);
  trace(pen, "#000", 3.5 * devicePixelRatio);
  trace(pen, "#fff", 1.5 * devicePixelRatio);
}

/** @param {Editor} editor */
function showScale({ camera }) {
  const { pixelWidth, unit } = camera.image;
  const perScreenPixel = (unit ? pixelWidth : 1) / camera.zoom;
  const longest = LONGEST_BAR * perScreenPixel;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = decade * ([5, 2].find((factor) => factor * decade <= longest) ?? 1);
  element("scale-bar").style.width = `${length / perScreenPixel}px`;
  say("scale-text", withUnit(length, unit));
}

/**
 * @param {number} length
 * @param {ImageFacts["unit"]} unit
 */
export function withUnit(length, unit) {
  if (!unit) return `${rounded(length)} px`;
  const metres = unit === "meter" ? length : length / 1e6;
  if (unit === "meter" && metres >= 0.00999 && metres < 1) return `${rounded(metres)} m`; // As maps say.
  const sizes = Object.entries({ km: 1e3, m: 1, mm: 1e-3, µm: 1e-6 });
  const [name, size] = sizes.find(([, size]) => metres >= 0.999 * size) ?? ["nm", 1e-9];
  return `${rounded(metres / size)} ${name}`;
}
