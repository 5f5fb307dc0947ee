/** Saying truly how far the work is, and what a newcomer can do next. */

import { element, say, showProgress } from "./dom.js";

/** @import {Editor} from "./editor.js" */
/** @import {Labels, Tiles} from "./layers.js" */
/** @import {Objects} from "./objects.js" */

/**
 * @param {Editor} editor
 * @param {Tiles} tiles
 * @param {Labels} labels
 * @param {Objects} objects
 */
export function showStatus(editor, tiles, labels, objects) {
  const { state } = editor;
  const [kind, text] = statusOf(editor, labels, objects);
  say("status", text);
  element("status").dataset.state = kind;
  element("picture").dataset.complete = String(tiles.isComplete);
  element("names").classList.toggle("faint", kind === "working" || kind === "failed");
  const isLong = state.running.length > 0 && (state.step?.total ?? 0) > 2;
  element("progress").hidden = element("cancel").hidden = !isLong;
  showProgress("progress", state.step);
  element("resume").hidden = !state.isStopped || state.running.length > 0;
  const problem = state.failures.solve || state.failures.refine || tiles.problem || labels.problem;
  say("solve-error", editor.inWords(problem));
  const hint = hintOf(editor);
  say("hint", hint);
  element("hint").hidden = !hint;
}

/**
 * @param {Editor} editor
 * @param {Labels} labels
 * @param {Objects} objects
 * @returns {[kind: string, text: string]}
 */
function statusOf({ checkPoint, hasHeardBack, state }, labels, objects) {
  const stage = `${plainStage(state.step?.stage)}…`;
  if (!element("connection").hidden) return ["failed", "Not connected"];
  if (!hasHeardBack) return ["working", "Saving…"];
  if (checkPoint) return ["current", "The labels are hidden while you check"];
  if (state.checks.isDrawing) return ["working", "Labelling the study…"];
  if (state.running.some((lane) => lane !== "refine")) return ["working", stage];
  if (state.failures.solve) return ["failed", "The labels are not up to date"];
  if (state.isStopped) return ["failed", "Stopped"];
  if (!state.hasResult) return ["empty", "No labels yet"];
  if (!labels.isFresh && !state.running.length) return ["working", "Fetching the labels…"];
  if (!labels.isExact) return ["rough", "Rough view, being refined…"];
  if (!objects.isFresh) return ["working", "Fetching the objects…"];
  if (state.isPreview) return ["current", "A preview with your strokes. Train again to keep it"];
  return ["current", state.model ? "The model's labels" : "Up to date"];
}

/** @param {string | undefined} stage */
export function plainStage(stage = "") {
  if (/^(Surveying|Sampling|Pilot|Selecting)/.test(stage)) return "Looking over the image";
  if (stage === "Merging") return "Indexing";
  return stage === "Stroke features" ? "Learning" : stage || "Working";
}

/** @param {Editor} editor */
function hintOf({ kind, place, state }) {
  const drawn = state.names[kind].filter(({ isDrawn }) => isDrawn).length;
  if (kind === "outlines")
    return drawn ? "" : "Outline a dozen objects, one by one. They teach “Part touching ones”.";
  if (kind === "regions")
    return drawn ? "" : "Outline a region. Only regions are labelled, and each is measured.";
  if (kind === "edits")
    return drawn
      ? ""
      : "Outline an area to set its class. Ignore* takes it out of the percentages.";
  if (state.model) return "";
  if (drawn === 0)
    return "Drag across something that you want labelled. Scroll to zoom, and hold Space to move.";
  if (drawn > 1) return "";
  const more = place.folder ? " Other images can have just one." : "";
  if (state.names.strokes.length > 1)
    return `Now choose another class, and draw on an example of it.${more}`;
  return "Now press “Add a class”, and draw on something else, such as the background.";
}
