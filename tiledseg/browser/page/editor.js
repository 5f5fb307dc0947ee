/** The open image: what the server says of it, and what the user has in hand. */

import { Camera, clamp } from "./camera.js";
import { say } from "./dom.js";
import { outbox } from "./server.js";

/** @import {CheckPoint, Display, Kind, Place, Plane, Start, State, Stroke, Tool} from "./types.js" */

const REMEMBER_MILLISECONDS = 400;

/** It fires "change" when the panel needs updating, and "move" when only the picture does. */
export class Editor extends EventTarget {
  /** @type {Kind} */
  kind = "strokes";
  /** @type {Tool} */
  tool = "brush";
  view = "labels";
  showsLabels = true;
  /**
   * The point that is being asked about. Nothing that would give its answer away is then shown.
   * @type {CheckPoint | null}
   */
  checkPoint = null;
  /**
   * Strokes that are not yet among the server's marks. A version says when they will be.
   * @type {{stroke: Stroke, document?: string, version?: number}[]}
   */
  unconfirmed = [];
  #chosenClass = "";
  #chosenRegion = "";
  #remembering = 0;
  #answered = { document: "", version: 0 };

  /**
   * @param {Start} start
   * @param {Place} place
   * @param {State} state
   * @param {AbortSignal} signal It aborts when the image is left.
   */
  constructor(start, place, state, signal) {
    super();
    this.start = start;
    this.place = place;
    this.state = state;
    this.signal = signal;
    this.camera = new Camera(state.image);
    /** @type {Plane} */
    this.plane = { time: state.image.times[0], z: Math.floor(state.image.depth / 2) };
    /** @type {Display} */
    this.display = {
      channels: state.image.channels,
      channelsOf: "",
      opacity: 0.45,
      brush: 6,
      hidden: [],
      suffixes: [".ome.zarr", ".csv"],
      stem: "",
      count: false,
      split: false,
      ring: "",
      positive: "",
      ...state.display,
    };
    this.#fitToImage();
    if (state.quantity !== "labels") this.show("labels");
  }

  /** @param {State} state */
  update(state) {
    const old = this.state;
    this.state = state;
    this.camera.image = state.image;
    if (state.name !== old.name) {
      this.#fitToImage();
      if (state.image.width !== old.image.width) this.camera.fit();
      if (this.view !== "labels") this.show(this.view);
    }
    if (state.place && state.place.number !== old.place?.number) {
      this.plane = { time: state.place.time, z: state.place.z };
      this.camera.zoom = Math.max(this.camera.zoom, 0.5);
      this.camera.centre([state.place.x, state.place.y]);
    }
    this.changed();
  }

  changed() {
    this.dispatchEvent(new Event("change"));
    this.moved();
  }

  moved() {
    this.dispatchEvent(new Event("move"));
  }

  /** The classes or the regions. */
  get names() {
    return this.state.names[this.kind];
  }

  /** The class or region in hand. One that was just made may not be listed yet. */
  get chosen() {
    const wanted = this.kind === "regions" ? this.#chosenRegion : this.#chosenClass;
    const isListed = this.names.some(({ name }) => name === wanted);
    return isListed || (wanted && !this.hasHeardBack) ? wanted : (this.names[0]?.name ?? "");
  }

  /** @param {string} name */
  choose(name) {
    if (this.kind === "regions") this.#chosenRegion = name;
    else this.#chosenClass = name;
    if (this.view === "probabilities" && this.kind !== "regions") this.show(this.view);
    this.changed();
  }

  /** Whether the state includes every change that this page has made. */
  get hasHeardBack() {
    const { document, version } = this.#answered;
    const isWaiting = outbox.waiting.some(({ action }) => action !== "remember");
    return !isWaiting && (document !== this.state.name || version <= this.state.drawingVersion);
  }

  /** The brush's width in the image's pixels. */
  get brushSize() {
    return Math.max(Math.round(this.display.brush / this.camera.zoom), 1);
  }

  /**
   * Ask the server for a change. Any refusal is shown in the element `where`, and gives null.
   * @param {string} action
   * @param {object} values
   */
  async act(action, values = {}, where = "drawing-error") {
    const sending = outbox.send(action, { ...this.place, ...values });
    this.changed();
    try {
      const answer = await sending;
      if (answer.document)
        this.#answered = { document: answer.document, version: answer.version ?? 0 };
      say(where, "");
      return answer;
    } catch (error) {
      say(where, this.inWords(/** @type {Error} */ (error).message));
      return null;
    } finally {
      if (!this.signal.aborted) this.changed();
    }
  }

  /** @param {Stroke} stroke */
  async draw(stroke) {
    /** @type {(typeof this.unconfirmed)[number]} */
    const entry = { stroke };
    this.unconfirmed.push(entry);
    if (stroke.tool !== "eraser") this.setHidden(stroke.name, false);
    const extent = [[this.state.image.width, this.state.image.height]];
    const answer = await this.act("draw", { ...stroke, extent, hidden: this.display.hidden });
    entry.document = answer?.document ?? "";
    entry.version = answer?.version ?? 0;
    if (answer?.name && answer.name !== stroke.name && stroke.kind === this.kind)
      this.choose(answer.name);
    this.moved();
  }

  /** @param {string} view */
  show(view) {
    this.view = view;
    const quantity = view === "outlines" ? "labels" : view;
    const name = this.#chosenClass || (this.state.names.strokes[0]?.name ?? "");
    this.act("show", { quantity, name });
  }

  /**
   * @param {string} name
   * @param {boolean} isHidden
   */
  setHidden(name, isHidden) {
    if (this.display.hidden.includes(name) === isHidden) return;
    const others = this.display.hidden.filter((other) => other !== name);
    this.remember({ hidden: isHidden ? [...others, name] : others });
  }

  /** @param {Partial<Display>} changes */
  remember(changes) {
    Object.assign(this.display, changes);
    clearTimeout(this.#remembering);
    const save = () =>
      outbox.send("remember", { ...this.place, display: this.display }).catch(() => {});
    this.#remembering = setTimeout(save, REMEMBER_MILLISECONDS);
    this.changed();
  }

  /**
   * @param {number} planes
   * @param {number} frames
   */
  step(planes, frames) {
    const { depth, times } = this.state.image;
    const frame = clamp(times.indexOf(this.plane.time) + frames, 0, times.length - 1);
    this.plane = { time: times[frame], z: clamp(this.plane.z + planes, 0, depth - 1) };
    this.changed();
  }

  /** @param {string} message */
  inWords(message) {
    return inWords(message, this.start);
  }

  /** Drop the settings that other options of reading have outdated. */
  #fitToImage() {
    const { channelNames, channels, depth, times } = this.state.image;
    const channelsOf = channelNames.join("\n");
    if (this.display.channelsOf !== channelsOf)
      Object.assign(this.display, { channels, channelsOf });
    const time = times.includes(this.plane.time) ? this.plane.time : times[0];
    this.plane = { time, z: Math.min(this.plane.z, depth - 1) };
  }
}

/**
 * Put the names of the page's fields in place of the keywords and flags in a message.
 * @param {string} message
 * @param {Start} start
 */
export function inWords(message, start) {
  message = message.replace(/`adapt='?always'?`/g, "“Match exposures”");
  for (const { name, label } of start.fields) {
    const keyword = new RegExp(`\`${name}=([^\`]*)\`|--${name.replaceAll("_", "-")}\\b`, "g");
    message = message.replace(keyword, (_, value) =>
      value ? `“${label}” ${value}` : `“${label}”`,
    );
  }
  const sentence = message
    .replaceAll("`", "")
    .replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.?]$|^$/.test(sentence) ? sentence : `${sentence}.`;
}
