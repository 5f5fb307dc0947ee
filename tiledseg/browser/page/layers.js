/** What is fetched for the view: the image's tiles, the labels, and the marks. */

import { addressFor, request } from "./server.js";

/** @import {Editor} from "./editor.js" */
/** @import {Kind, Mark} from "./types.js" */

const TILE = 512;
const TILES_AT_ONCE = 3; // A browser makes six connections, and a stroke must find one free.
const KEPT_TILES = 160;
const RETRY_MILLISECONDS = 1500;
const LABEL_CELL = 64; // The labels' window is rounded to this, so that a nudge fetches nothing.

export class Tiles {
  /** @type {Map<string, ImageBitmap>} In the order of their last use. */
  #kept = new Map();
  /** @type {Set<string>} */
  #loading = new Set();
  /** @type {Map<string, string>} The address last drawn at each position, for while another loads. */
  #lastAt = new Map();
  isComplete = false;
  problem = "";

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
  }

  /** The coarsest level, which is one tile, if it has come. */
  get whole() {
    const { levels, readyLevels } = this.editor.state.image;
    return readyLevels === levels ? this.#tile(levels - 1, 0, 0, true) : undefined;
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const { camera, state } = this.editor;
    const wanted = Math.min(
      camera.level(Math.min(devicePixelRatio, 2)),
      state.image.readyLevels - 1,
    );
    pen.imageSmoothingEnabled = camera.zoom < 2;
    const whole = this.whole;
    const finest = this.#visible(wanted, true);
    this.isComplete = finest.every(({ bitmap }) => bitmap);
    // Coarser tiles that are at hand fill the gaps.
    const layers = [finest];
    if (!this.isComplete) {
      for (let level = wanted + 1; level < state.image.readyLevels; level++) {
        layers.unshift(this.#visible(level, false));
      }
    }
    for (const { bitmap, level, row, column } of layers.flat()) {
      if (!bitmap) continue;
      const scale = 2 ** level;
      const seam = 0.7 / camera.zoom; // Tiles overlap a little, or the background would show between.
      const [x, y] = [column * TILE * scale, row * TILE * scale];
      const overlap = camera.zoom < 2 ? seam : 0;
      pen.drawImage(bitmap, x, y, bitmap.width * scale + overlap, bitmap.height * scale + overlap);
    }
    return whole;
  }

  /**
   * @param {number} level
   * @param {boolean} mayFetch
   */
  #visible(level, mayFetch) {
    const { left, top, right, bottom } = this.editor.camera.visible(TILE * 2 ** level);
    const cells = [];
    for (let row = top; row < bottom; row++) {
      for (let column = left; column < right; column++) {
        const away = Math.hypot(row + 0.5 - (top + bottom) / 2, column + 0.5 - (left + right) / 2);
        cells.push({ level, row, column, away });
      }
    }
    cells.sort((a, b) => a.away - b.away);
    return cells.map((cell) => ({
      ...cell,
      bitmap: this.#tile(level, cell.row, cell.column, mayFetch),
    }));
  }

  /**
   * @param {number} level
   * @param {number} row
   * @param {number} column
   * @param {boolean} mayFetch
   */
  #tile(level, row, column, mayFetch) {
    const { camera, display, plane, state } = this.editor;
    const where = { document: state.name, ...plane, level, row, column };
    const channels = display.channels.filter(({ visible }) => visible);
    const address = addressFor("tile", {
      ...where,
      channels,
      isLossless: !level && camera.zoom >= 2,
    });
    const position = JSON.stringify(where);
    if (this.#kept.has(address)) this.#lastAt.set(position, address);
    else if (mayFetch) this.#fetch(address);
    const shown = this.#lastAt.get(position) ?? "";
    const bitmap = this.#kept.get(shown);
    if (bitmap && this.#kept.delete(shown)) this.#kept.set(shown, bitmap);
    return bitmap;
  }

  /** @param {string} address */
  async #fetch(address) {
    if (this.#loading.has(address) || this.#loading.size >= TILES_AT_ONCE) return;
    this.#loading.add(address);
    try {
      const response = await request(address, { signal: this.editor.signal });
      this.#kept.set(address, await createImageBitmap(await response.blob()));
      for (const [old, bitmap] of [...this.#kept].slice(0, -KEPT_TILES)) {
        bitmap.close();
        this.#kept.delete(old);
      }
      this.problem = "";
    } catch (error) {
      this.problem = await afterFailure(error);
    }
    this.#loading.delete(address);
    this.editor.moved();
  }
}

/**
 * Wait before another try, and return what the server said, if that is worth showing.
 * @param {unknown} error
 */
async function afterFailure(error) {
  const { status, message } = /** @type {import("./server.js").Refusal} */ (error);
  await new Promise((resolve) => setTimeout(resolve, status === 410 ? 100 : RETRY_MILLISECONDS));
  return status === 400 || status === 500 ? message : "";
}

/** The result in the view, as one picture. */
export class Labels {
  /** @type {{bitmap: ?ImageBitmap, level: number, left: number, top: number, plane: string} | null} */
  #picture = null;
  #had = { address: "", version: -1, isExact: false, stamp: "" };
  #isLoading = false;
  problem = "";

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
  }

  /** Whether the picture is of this view and of the newest result. */
  get isFresh() {
    const { address, version } = this.#had;
    return (
      address === addressFor("labels", this.#wanted) && version >= this.editor.state.labelsVersion
    );
  }

  /** Whether it is also what an export would give. */
  get isExact() {
    return this.isFresh && this.#had.isExact;
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const { display, plane, showsLabels, state, view } = this.editor;
    // Another tab's view may have taken the server off this one.
    const isForgotten =
      !this.#had.isExact && !state.running.length && this.#had.stamp !== state.stamp;
    if (!this.isFresh || (isForgotten && !state.isStopped)) this.#fetch();
    if (!(showsLabels && this.#picture?.bitmap && this.#picture.plane === JSON.stringify(plane)))
      return;
    const { bitmap, level, left, top } = this.#picture;
    const scale = 2 ** level;
    pen.globalAlpha = view === "outlines" ? 1 : display.opacity;
    pen.imageSmoothingEnabled = this.editor.camera.zoom * scale < 1;
    pen.drawImage(bitmap, left * scale, top * scale, bitmap.width * scale, bitmap.height * scale);
    pen.globalAlpha = 1;
  }

  get #wanted() {
    const { camera, display, plane, state, view } = this.editor;
    const level = camera.level();
    const cells = camera.visible(LABEL_CELL * 2 ** level);
    return {
      document: state.name,
      ...plane,
      level,
      left: cells.left * LABEL_CELL,
      top: cells.top * LABEL_CELL,
      right: Math.min(cells.right * LABEL_CELL, Math.ceil(state.image.width / 2 ** level)),
      bottom: Math.min(cells.bottom * LABEL_CELL, Math.ceil(state.image.height / 2 ** level)),
      hidden: display.hidden,
      isOutlined: view === "outlines",
    };
  }

  async #fetch() {
    if (this.#isLoading) return;
    this.#isLoading = true;
    const { plane, signal, state } = this.editor;
    const wanted = this.#wanted;
    const address = addressFor("labels", wanted);
    try {
      const response = await request(address, { signal });
      const bitmap =
        response.status === 204 ? null : await createImageBitmap(await response.blob());
      this.#picture?.bitmap?.close();
      this.#picture = { ...wanted, bitmap, plane: JSON.stringify(plane) };
      const version = Number(response.headers.get("Labels-Version"));
      const isExact = response.headers.get("Labels-Exact") === "1";
      this.#had = { address, version, isExact, stamp: state.stamp };
      this.problem = "";
      if (bitmap) performance.mark("labels", { detail: version });
    } catch (error) {
      this.problem = await afterFailure(error);
    }
    this.#isLoading = false;
    this.editor.moved();
  }
}

/** What the server has saved of the drawing, on the plane in view. */
export class Marks {
  /** @type {{kind: Kind, name: string, area: Path2D, outline: Path2D, corner: number[]}[]} */
  shapes = [];
  #had = { address: "", version: -1 };
  #isLoading = false;

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
  }

  async refresh() {
    const { plane, signal, state } = this.editor;
    const address = addressFor("marks", { document: state.name, ...plane });
    if (address !== this.#had.address) this.shapes = [];
    else if (this.#had.version >= state.drawingVersion) return this.#confirm();
    if (this.#isLoading) return;
    this.#isLoading = true;
    try {
      /** @type {{version: number, marks: Mark[]}} */
      const { version, marks } = await (await request(address, { signal })).json();
      this.shapes = marks.map(shapeOf);
      this.#had = { address, version };
    } catch (error) {
      await afterFailure(error);
    }
    this.#isLoading = false;
    this.editor.moved();
  }

  /** Stop drawing strokes from memory once they are among the marks. */
  #confirm() {
    const { editor } = this;
    editor.unconfirmed = editor.unconfirmed.filter(
      ({ document, version }) =>
        version === undefined || (document === editor.state.name && version > this.#had.version),
    );
  }
}

/** @param {Mark} mark */
function shapeOf({ kind, name, rings, lines }) {
  const area = pathOf(rings);
  const outline = pathOf(lines);
  outline.addPath(area);
  return { kind, name, area, outline, corner: topmost(rings[0] ?? lines[0] ?? []) };
}

/** @param {number[][]} paths Each is x and y in turn. */
export function pathOf(paths) {
  const path = new Path2D();
  for (const values of paths) {
    path.moveTo(values[0], values[1]);
    path.lineTo(values[0] + 0.01, values[1]); // A single point shows too.
    for (let at = 2; at < values.length; at += 2) path.lineTo(values[at], values[at + 1]);
  }
  return path;
}

/** @param {number[]} values */
function topmost(values) {
  let best = 0;
  for (let at = 2; at < values.length; at += 2) {
    if (
      values[at + 1] < values[best + 1] ||
      (values[at + 1] === values[best + 1] && values[at] < values[best])
    )
      best = at;
  }
  return values.slice(best, best + 2);
}
