/** Answering check points one after another, and the intervals that follow from them. */

import { addressOf, ask, button, canvas, element, make, rounded, say, select } from "./dom.js";
import { addressFor, request } from "./server.js";
import { isTyping } from "./tools.js";

/** @import {Editor} from "./editor.js" */
/** @import {CheckPoints, Estimate} from "./types.js" */

const FIRST_ZOOM = 3;

/**
 * It outlives an editor, since a study's points lead from one image to the next.
 * @type {(CheckPoints & {at: number, zoom: number}) | null}
 */
let round = null;
let isWanted = false;

/** Start to check as soon as an image is open. */
export function wantToCheck() {
  isWanted = true;
}

/** @param {Editor} editor */
export function startChecking(editor) {
  const { camera, place, signal } = editor;
  let hasAsked = false;
  let listed = "";

  async function enter() {
    isWanted = hasAsked = false;
    const address = addressFor("checks", { document: editor.state.name });
    /** @type {CheckPoints} */
    const sample = await (await request(address, { signal })).json();
    const open = sample.points.findIndex(({ answer }) => !answer);
    round = { ...sample, at: open < 0 ? sample.points.length - 1 : open, zoom: FIRST_ZOOM };
    show();
  }

  function show() {
    const point = round?.points[round.at];
    if (!round || !point) return leave();
    if (point.image !== editor.state.image.path) {
      editor.checkPoint = { ...point, x: NaN }; // The labels stay hidden until it has opened.
      location.hash = addressOf({ ...place, image: point.image });
      return;
    }
    editor.checkPoint = point;
    editor.plane = { time: point.time, z: point.z };
    camera.zoom = round.zoom;
    camera.centre([point.x + 0.5, point.y + 0.5]);
    canvas("glass").focus();
    editor.changed();
  }

  /** @param {number} step */
  function go(step) {
    if (!round || Number.isNaN(editor.checkPoint?.x)) return;
    round.zoom = camera.zoom;
    round.at = Math.max(round.at + step, 0);
    show();
  }

  /** @param {string | undefined} name */
  function answer(name) {
    if (!round || !name || Number.isNaN(editor.checkPoint?.x)) return;
    const point = round.points[round.at];
    point.answer = name;
    editor.act("answer", { sample: point.sample, number: point.number, name }, "check-error");
    go(1);
  }

  function leave() {
    round = editor.checkPoint = null;
    camera.fit();
    editor.act("calibrate", {}, "check-error");
  }

  async function drawSample() {
    hasAsked = true;
    isWanted = (await editor.act("sample", {}, "check-error")) !== null;
    editor.changed();
  }

  button("check").onclick = () => (editor.state.checks.count ? enter() : drawSample());
  button("check-anew").onclick = async () => {
    const question = "Draw new points for today's labels? The old ones are kept in another file.";
    if (await ask(question, "Draw")) drawSample();
  };
  button("check-back").onclick = () => go(-1);
  button("check-other").onclick = () => answer(round?.somethingElse);
  button("check-unsure").onclick = () => answer(round?.cannotTell);
  button("check-done").onclick = leave;
  select("check-precision").onchange = () => editor.changed();

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (!round || isTyping(event) || /^([-+= ]|Tab|Enter|F\d+)$/.test(event.key)) return;
    event.stopImmediatePropagation(); // The keys for drawing rest.
    if (event.repeat || event.ctrlKey || event.metaKey) return;
    /** @type {Record<string, string | undefined>} */
    const ids = {
      0: "check-other",
      u: "check-unsure",
      backspace: "check-back",
      escape: "check-done",
    };
    const id = ids[event.key.toLowerCase()];
    if (id) button(id).click();
    else answer(editor.state.checks.classes[Number(event.key) - 1]?.name);
  }
  addEventListener("keydown", onKey, { signal, capture: true });

  editor.addEventListener("change", () => {
    const { checks, hasResult, running } = editor.state;
    const isBusy = checks.isDrawing || running.includes("export");
    if (isWanted && editor.hasHeardBack && !isBusy) {
      if (checks.count) enter();
      else if (hasAsked) isWanted = false;
      else drawSample();
    }
    element("editor").classList.toggle("checking", round !== null);
    say("check", isBusy ? "Working…" : checks.answered ? "Check more points" : "Check the areas");
    button("check").disabled = isBusy || !hasResult || Boolean(checks.problem);
    button("check-anew").hidden = !(checks.count || checks.problem) || isBusy;
    say("check-problem", editor.inWords(checks.problem));
    showEstimates(editor);
    if (!round) return;
    const current = round.points[round.at];
    const isHere = current?.image === editor.state.image.path;
    say("check-title", isHere ? `Point ${round.at + 1}: what is at the cross?` : "Opening…");
    const names = checks.classes.map(({ name }) => name);
    const key = JSON.stringify(names);
    if (key !== listed) element("check-classes").replaceChildren(...classButtons(editor, answer));
    listed = key;
    [...element("check-classes").children].forEach((choice, number) => {
      choice.ariaPressed = String(names[number] === current?.answer);
    });
    button("check-other").ariaPressed = String(current?.answer === round.somethingElse);
    button("check-unsure").ariaPressed = String(current?.answer === round.cannotTell);
  });

  if (round?.points[round.at]?.image === editor.state.image.path) show();
  else round = null;
}

/**
 * @param {Editor} editor
 * @param {(name: string) => void} answer
 */
function classButtons({ state }, answer) {
  return state.checks.classes.map(({ name }, number) => {
    const key = make("kbd", {}, number < 9 ? String(number + 1) : "");
    return make("button", { onclick: () => answer(name) }, key, name);
  });
}

/** @param {Editor} editor */
function showEstimates({ state: { checks } }) {
  const precision = Number(select("check-precision").value);
  const rows = checks.classes
    .filter(({ share }) => share)
    .map(({ name, share, text }) => {
      const more = morePoints(/** @type {Estimate} */ (share), checks.answered, precision);
      return make("tr", {}, ...[name, text, more].map((cell) => make("td", {}, cell)));
    });
  element("estimates").hidden = !rows.length;
  /** @type {HTMLTableElement} */ (element("estimates")).tBodies[0].replaceChildren(...rows);
  const unchecked = "The shares are pixel counts, whose error is unknown.";
  const few = `${checks.answered} answered. The first intervals need ${checks.fewest}.`;
  say("check-text", rows.length ? checks.summary : checks.answered ? few : unchecked);
}

/**
 * An interval narrows with the root of the number of points.
 * @param {Estimate} share
 * @param {number} answered
 * @param {number} precision The half-width that is wanted, as a part of the share.
 */
function morePoints([value, low, high], answered, precision) {
  const needed = answered * ((high - low) / 2 / (precision * value)) ** 2;
  if (needed <= answered) return "enough";
  return needed > 10_000 ? "over 10,000" : `≈${rounded(Math.ceil(needed - answered), 2)}`;
}
