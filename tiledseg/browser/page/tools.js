/** The mouse, the pen and fingers on the image. Nothing here waits for the server. */

import { canvas, isRightClick, rounded, say } from "./dom.js";
import { paintRing, paintStroke } from "./stage.js";

/** @import {Editor} from "./editor.js" */
/** @import {Point, Stroke} from "./types.js" */

const MOST_POINTS = 20_000;
// The numbers of a pointer's buttons.
const WHEEL = 1;
const PEN_ERASER = 5;

/** @param {Editor} editor */
export function startTools(editor) {
  const { camera, signal } = editor;
  const glass = canvas("glass");
  /** @type {Map<number, Point>} Where each pointer that moves the view is on the screen. */
  const movers = new Map();
  /** @type {{pointer: number, isTouch: boolean, screen: Point, stroke: Stroke} | null} */
  let drawing = null;
  /** @type {Point | null} */
  let hovering = null;
  let hasPen = false;
  let isSpaceHeld = false;
  const onlyMoves = () => editor.tool === "move" || editor.checkPoint !== null;

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  function onScreen(event) {
    const { left, top } = glass.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /**
   * @param {Point} screen
   * @returns {Point}
   */
  function inImage(screen) {
    const [x, y] = camera.toImage(screen);
    return [Math.round(100 * x) / 100, Math.round(100 * y) / 100];
  }

  function paint() {
    const pen = camera.begin(glass);
    const isMoving = onlyMoves() || isSpaceHeld || movers.size > 0;
    glass.classList.toggle("moving", isMoving);
    if (drawing) paintStroke(pen, editor, drawing.stroke);
    if (hovering && !isMoving && (editor.tool === "brush" || editor.tool === "eraser")) {
      paintRing(pen, camera.toImage(hovering), editor.brushSize / 2, 1 / camera.zoom);
    }
    say("cursor", hovering ? describe(editor, camera.toImage(hovering)) : "");
    say("size-text", `${rounded(editor.brushSize)} px`);
  }

  function finish() {
    if (drawing) editor.draw(drawing.stroke);
    drawing = null;
  }

  glass.onpointerdown = (event) => {
    glass.setPointerCapture(event.pointerId);
    glass.focus();
    hasPen ||= event.pointerType === "pen";
    const screen = onScreen(event);
    const isTouch = event.pointerType === "touch";
    if (drawing?.isTouch) {
      // A second finger makes it a pinch, and a pen shows that it was a resting hand.
      if (isTouch) movers.set(drawing.pointer, drawing.screen);
      drawing = null;
    }
    if (drawing) return;
    const isOtherButton = event.button === WHEEL || isRightClick(event);
    const fingerMoves = isTouch && (hasPen || movers.size > 0);
    if (onlyMoves() || isSpaceHeld || isOtherButton || fingerMoves) {
      movers.set(event.pointerId, screen);
    } else {
      movers.clear();
      const tool = event.button === PEN_ERASER ? "eraser" : editor.tool;
      const { brushSize: size, chosen: name, kind, plane } = editor;
      const stroke = { kind, tool, name, size, ...plane, points: [inImage(screen)] };
      drawing = { pointer: event.pointerId, isTouch, screen, stroke };
    }
    paint();
  };

  glass.onpointermove = (event) => {
    const screen = onScreen(event);
    hovering = event.pointerType === "touch" ? null : screen;
    const before = movers.get(event.pointerId);
    if (drawing?.pointer === event.pointerId) {
      const { points } = drawing.stroke;
      const samples = event.getCoalescedEvents?.() ?? [];
      points.push(
        ...(samples.length ? samples : [event]).map((sample) => inImage(onScreen(sample))),
      );
      if (points.length > MOST_POINTS)
        drawing.stroke.points = points.filter((_, at) => at % 2 === 0);
      drawing.screen = screen;
    } else if (before) {
      const other = [...movers].find(([pointer]) => pointer !== event.pointerId)?.[1];
      const factor = other ? distance(screen, other) / Math.max(distance(before, other), 1) : 1;
      camera.move(
        other ? middle(before, other) : before,
        other ? middle(screen, other) : screen,
        factor,
      );
      movers.set(event.pointerId, screen);
      editor.moved();
    }
    paint();
  };

  glass.onpointerup = glass.onpointercancel = (event) => {
    movers.delete(event.pointerId);
    if (drawing?.pointer === event.pointerId) finish();
  };
  glass.onpointerleave = () => {
    hovering = null;
    paint();
  };
  glass.oncontextmenu = (event) => event.preventDefault();

  /** @param {WheelEvent} event */
  function zoom(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    const speed = event.ctrlKey ? 0.01 : 0.004; // A touchpad's pinch comes with Ctrl, in small steps.
    camera.move(onScreen(event), onScreen(event), 2 ** (-pixels * speed));
    editor.moved();
  }
  glass.addEventListener("wheel", zoom, { passive: false, signal });

  /** @param {KeyboardEvent} event */
  function holdSpace(event) {
    const isForTheView = hovering !== null && !isTyping(event);
    if (event.code !== "Space" || !(isForTheView || isSpaceHeld)) return;
    event.preventDefault();
    isSpaceHeld = event.type === "keydown";
    paint();
  }
  addEventListener("keydown", holdSpace, { signal });
  addEventListener("keyup", holdSpace, { signal });
  addEventListener("blur", () => (isSpaceHeld = false), { signal });
  addEventListener("pagehide", finish, { signal });
  signal.addEventListener("abort", finish);
  editor.addEventListener("move", () => requestAnimationFrame(() => signal.aborted || paint()));
}

/** @param {KeyboardEvent} event */
export function isTyping({ target }) {
  if (document.querySelector("dialog[open]")) return true;
  const typed = "input:is([type=text], [type=number]):not([readonly])";
  return target instanceof Element && target.matches(typed);
}

/**
 * @param {Editor} editor
 * @param {Point} point
 */
function describe({ state: { image } }, [x, y]) {
  if (x < 0 || y < 0 || x >= image.width || y >= image.height) return "";
  const place = `x ${Math.floor(x)}, y ${Math.floor(y)}`;
  if (!image.toMap) return place;
  const [a, b, c, d, e, f] = image.toMap;
  return `${place} · on the map x ${rounded(a * x + b * y + c, 8)}  y ${rounded(d * x + e * y + f, 8)}`;
}

/**
 * @param {Point} a
 * @param {Point} b
 */
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/**
 * @param {Point} a
 * @param {Point} b
 * @returns {Point}
 */
const middle = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
