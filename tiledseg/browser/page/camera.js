/** Which part of the image is on the screen. Screen positions are in CSS pixels. */

/** @import {ImageFacts, Point} from "./types.js" */

const MOST_ZOOM = 48;
const TOOLBAR = 56; // Its width. The whole image is shown clear of it.

export class Camera {
  /** The image's point in the middle of the screen. */
  x = 0;
  y = 0;
  /** Screen pixels for each of the image's. */
  zoom = 1;
  width = 1;
  height = 1;

  /** @param {ImageFacts} image */
  constructor(image) {
    this.image = image;
  }

  get #wholeZoom() {
    const free = Math.max(this.width - 2 * TOOLBAR, this.width / 2);
    return 0.98 * Math.min(free / this.image.width, this.height / this.image.height);
  }

  /** While coarse levels are being made, a wide view would need too many tiles. */
  get #leastZoom() {
    const { levels, readyLevels } = this.image;
    return Math.max(this.#wholeZoom / 2, readyLevels < levels ? 2 ** (1 - readyLevels) / 3 : 0);
  }

  fit() {
    this.x = this.image.width / 2;
    this.y = this.image.height / 2;
    this.zoom = this.#wholeZoom >= this.#leastZoom ? this.#wholeZoom : 3 * this.#leastZoom;
  }

  /**
   * @param {Point} screen
   * @returns {Point}
   */
  toImage([x, y]) {
    return [this.x + (x - this.width / 2) / this.zoom, this.y + (y - this.height / 2) / this.zoom];
  }

  /** @param {Point} point */
  centre([x, y]) {
    this.x = clamp(x, 0, this.image.width);
    this.y = clamp(y, 0, this.image.height);
  }

  /**
   * Zoom about a point of the screen, and move that point.
   * @param {Point} from
   * @param {Point} to
   */
  move(from, to, factor = 1) {
    const [x, y] = this.toImage(from);
    this.zoom = clamp(this.zoom * factor, this.#leastZoom, Math.max(MOST_ZOOM, this.#wholeZoom));
    const [landedX, landedY] = this.toImage(to);
    this.centre([this.x + x - landedX, this.y + y - landedY]);
  }

  /** Return the coarsest level that looks sharp with so many device pixels in a screen pixel. */
  level(density = 1) {
    return clamp(Math.floor(0.3 - Math.log2(this.zoom * density)), 0, this.image.levels - 1);
  }

  /**
   * Return the visible cells of a grid whose cells are `side` of the image's pixels.
   * @param {number} side
   */
  visible(side) {
    const [left, top] = this.toImage([0, 0]);
    const [right, bottom] = this.toImage([this.width, this.height]);
    return {
      left: Math.floor(Math.max(left, 0) / side),
      top: Math.floor(Math.max(top, 0) / side),
      right: Math.ceil(Math.min(right, this.image.width) / side),
      bottom: Math.ceil(Math.min(bottom, this.image.height) / side),
    };
  }

  /**
   * Clear a canvas, and make it take the image's coordinates.
   * @param {HTMLCanvasElement} canvas
   */
  begin(canvas) {
    const width = Math.round(this.width * devicePixelRatio);
    const height = Math.round(this.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.reset();
    const scale = this.zoom * devicePixelRatio;
    pen.setTransform(scale, 0, 0, scale, width / 2 - this.x * scale, height / 2 - this.y * scale);
    pen.lineCap = pen.lineJoin = "round";
    return pen;
  }
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
