/** Showing what the address names. */

import { startChecking } from "./checking.js";
import { addressOf, banner, baseName, button, canvas, element, link, say } from "./dom.js";
import { Editor, inWords } from "./editor.js";
import { startExporting } from "./exporting.js";
import { startNames } from "./names.js";
import { startPanel } from "./panel.js";
import { askHowToRead } from "./reading.js";
import { Refusal, follow, isKept, outbox, request } from "./server.js";
import { startStage } from "./stage.js";
import { showFolder, showStepping } from "./study.js";
import { startTools } from "./tools.js";

/** @import {Place, Start, State} from "./types.js" */

let leaving = new AbortController();

/** @param {Start} start */
async function route(start) {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const parts = new URLSearchParams(location.hash.slice(1));
  const named = {
    folder: parts.get("folder") ?? undefined,
    image: parts.get("image") ?? undefined,
  };
  const place =
    named.folder || named.image ? { ...named, isReview: parts.has("review") } : start.place;
  for (const id of ["editor", "folder", "reading", "stepping", "verdict"])
    element(id).hidden = true;
  for (const id of ["facts", "up", "drawing-error", "options-error", "export-error"]) say(id, "");
  banner("problem", "");
  element("status").dataset.state = "working";
  say("title", baseName(place.image ?? place.folder ?? ""));
  document.title = `${element("title").textContent} - tiledseg`;
  try {
    if (place.image) await showImage(start, place, signal);
    else await showFolder(start, place.folder ?? "", signal);
  } catch (error) {
    if (signal.aborted) return;
    const { message } = /** @type {Error} */ (error);
    const needsChoice = error instanceof Refusal && error.needsChoice;
    button("reading").hidden = !place.image;
    button("reading").onclick = async () =>
      (await askHowToRead(start, place, {}, message)) && route(start);
    if (needsChoice && (await askHowToRead(start, place, {}, message))) route(start);
    else banner("problem", inWords(message, start));
  }
}

/**
 * @param {Start} start
 * @param {Place} place
 * @param {AbortSignal} signal
 */
async function showImage(start, place, signal) {
  say("up", baseName(place.folder ?? start.home));
  link("up").href = addressOf({ folder: place.folder ?? start.home });
  await outbox.send("open", place);
  if (place.folder) showStepping(start, place, signal).catch(() => {});
  /** @type {Editor | undefined} */
  let editor;
  await follow("state", place, signal, (/** @type {State} */ state) => {
    if (editor) editor.update(state);
    else editor = startEditor(start, place, state, signal);
  });
}

/**
 * @param {Start} start
 * @param {Place} place
 * @param {State} state
 * @param {AbortSignal} signal
 */
function startEditor(start, place, state, signal) {
  const editor = new Editor(start, place, state, signal);
  element("editor").hidden = false;
  const parts = [startStage, startTools, startNames, startPanel, startExporting, startChecking];
  for (const begin of parts) begin(editor);
  button("reading").hidden = state.isReview;
  button("reading").onclick = () => {
    const { image, options } = editor.state;
    const channels = `Its channels are ${image.channelNames.slice(0, 40).join(", ")}.`;
    askHowToRead(
      start,
      place,
      options,
      `A field that is left empty is taken from the file. ${channels}`,
    );
  };
  element("title").title = `The strokes are saved in ${state.strokesFile}`;
  editor.changed();
  canvas("glass").focus();
  return editor;
}

// The token is in a cookie by now, and should not be on the screen or in a bookmark.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("beforeunload", (event) => {
  if (outbox.waiting.some(isKept)) event.preventDefault();
});
try {
  /** @type {Start} */
  const start = await (await request("api/start")).json();
  outbox.recover();
  addEventListener("hashchange", () => route(start));
  route(start);
} catch (error) {
  banner("connection", /** @type {Error} */ (error).message);
}
