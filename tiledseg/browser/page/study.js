/** A folder's images as a study: the list, training, and stepping through them for review. */

import { wantToCheck } from "./checking.js";
import {
  addressOf,
  ask,
  banner,
  baseName,
  button,
  element,
  input,
  link,
  make,
  say,
  showProgress,
} from "./dom.js";
import { inWords } from "./editor.js";
import { askHowToRead } from "./reading.js";
import { addressFor, follow, outbox, request } from "./server.js";
import { plainStage } from "./status.js";

/** @import {FolderState, Place, Start} from "./types.js" */

/**
 * @param {FolderState} state
 */
async function train(state) {
  const question = `Train a new model, and replace the results in ${baseName(state.results)}? Every image will need review again.`;
  if (state.model && !(await ask(question, "Train again"))) return false;
  await outbox.send("train", { folder: state.path });
  return true;
}

/**
 * Show a folder until `signal` aborts.
 * @param {Start} start
 * @param {string} folder
 * @param {AbortSignal} signal
 */
export function showFolder(start, folder, signal) {
  let listed = "";
  element("images").replaceChildren();
  return follow("folder", { folder }, signal, (/** @type {FolderState} */ state) => {
    element("folder").hidden = false;
    say("title", state.name);
    say("up", state.parent ? baseName(state.parent) : "");
    link("up").href = addressOf({ folder: state.parent ?? "" });
    showSteps(start, state);
    showSettings(start, state);
    showFiles(state);
    const key = JSON.stringify([state.images, state.folders]);
    if (key !== listed) showEntries(state);
    listed = key;
  });
}

/**
 * @param {Start} start
 * @param {FolderState} state
 */
function showSteps(start, state) {
  const { images, isRunning, model } = state;
  const drawn = images.filter((image) => image.drawn.length).length;
  const labelled = images.filter(({ error }) => error !== null);
  const unjudged = labelled.filter(({ verdict }) => !verdict);
  let step = "Open an image, and draw a few strokes on it";
  let hint = "The images of a folder share one list of classes.";
  if (model) {
    step = unjudged.length
      ? "Review the labels, from the least trusted on"
      : "Every image is reviewed";
    hint = `${labelled.length - unjudged.length} of ${labelled.length} are reviewed. The results are in ${state.results}.`;
  } else if (drawn) {
    step = "Draw on a few more, or train";
    hint = `${drawn} of ${images.length} images have strokes. A model learns from those, and labels all.`;
  } else if (!images.length) {
    step = "This folder has no images";
    hint = state.folders.length ? "Open one of its folders." : "";
  }
  if (state.isOutdated) step = "The results lack your latest edits, checks or settings";
  say("study-step", step);
  say("study-hint", hint);
  element("study-classes").replaceChildren(
    ...state.classes.map(({ name, colour }) => {
      const swatch = make("i");
      swatch.style.background = colour;
      return make("span", {}, swatch, name);
    }),
  );

  say("train", model ? "Train again" : "Train, and label all");
  button("train").disabled = isRunning || !(drawn || model);
  button("train").classList.toggle("primary", !unjudged.length);
  button("train").onclick = () =>
    train(state).catch((error) => say("study-error", inWords(error.message, start)));
  button("review").hidden = !model || isRunning;
  button("review").classList.toggle("primary", unjudged.length > 0);
  button("review").onclick = () => {
    location.hash = addressOf({
      folder: state.path,
      image: (unjudged[0] ?? labelled[0]).path,
      isReview: true,
    });
  };
  button("check-study").hidden = !model || isRunning;
  button("check-study").onclick = () => {
    wantToCheck();
    location.hash = addressOf({ folder: state.path, image: labelled[0].path, isReview: true });
  };
  button("stop").hidden = element("study-working").hidden = !isRunning;
  button("stop").onclick = () => outbox.send("stop", { folder: state.path });
  showProgress("study-progress", state.step);
  say(
    "study-stage",
    [state.note.startsWith("Image ") && state.note, plainStage(state.step?.stage)]
      .filter(Boolean)
      .join(" · "),
  );
  const outside = `These link to places outside this folder, and are left out: ${state.outside.slice(0, 5).join(", ")}`;
  const failed = state.warnings.filter((text) => text.includes(" failed: "));
  const doubts = state.warnings.filter((text) => !failed.includes(text));
  const warnings = [...doubts, ...(state.outside.length ? [outside] : [])];
  /** @param {string[]} texts */
  const asLines = (texts) => texts.map((text) => inWords(text, start)).join("\n");
  say("study-error", asLines([state.failures.export ?? "", ...failed].filter(Boolean)));
  say("study-warnings", asLines(warnings));
  say("study-notes-count", `${warnings.length} ${warnings.length > 1 ? "warnings" : "warning"}`);
  element("study-notes").hidden = !warnings.length;
  element("study-commands").hidden = !state.commands;
  /** @type {HTMLElement} */ (element("study-commands").lastElementChild).textContent =
    state.commands;
  link("as-one").hidden = images.length < 2 || state.isCohort || Boolean(drawn);
  link("as-one").href = addressOf({ image: state.path });
}

/**
 * @param {Start} start
 * @param {FolderState} state
 */
function showSettings(start, { images, isCohort, isOutdated, isRunning, options, path: folder }) {
  /**
   * @param {string} action
   * @param {object} [values]
   */
  const act = (action, values) =>
    outbox
      .send(action, { folder, ...values })
      .catch((error) => say("study-error", inWords(error.message, start)));
  const isFixed = isCohort || !images.length;
  element("study-pretrained-label").hidden = isFixed || !start.hasPretrained;
  element("study-adapt-label").hidden = button("study-settings").hidden = isFixed;
  for (const [id, name, value] of [
    ["study-pretrained", "features", "pretrained"],
    ["study-adapt", "adapt", "always"],
  ]) {
    input(id).checked = Boolean(options[name]);
    input(id).onchange = () => act("set", { options: { [name]: input(id).checked ? value : "" } });
  }
  button("study-settings").onclick = () =>
    askHowToRead(start, { folder }, options, "A field that is left empty is taken from each file.");
  const set = start.fields
    .filter(({ name }) => options[name])
    .map(({ name, label }) => `${label} ${options[name]}`);
  say("study-options", set.length && !isFixed ? `For all images: ${set.join(" · ")}` : "");
  button("update").hidden = !isOutdated || isRunning;
  button("update").onclick = () => act("update");
}

/** @param {FolderState} state */
function showFiles({ images, isRunning, model, path: folder, results }) {
  const names = [
    "cohort.csv",
    "cohort.html",
    "cohort.jpg",
    ...(images.some(({ verdict }) => verdict) ? ["review.csv"] : []),
  ];
  const separator = results.includes("\\") ? "\\" : "/";
  const links = names.map((name) =>
    make(
      "a",
      { href: addressFor("download", { folder, path: results + separator + name }) },
      `↓ ${name}`,
    ),
  );
  element("study-files").replaceChildren(...(model && !isRunning ? links : []));
}

/** @param {FolderState} state */
function showEntries({ folders, images, model, path: folder }) {
  element("folders").replaceChildren(
    ...folders.map((path) =>
      make("a", { href: addressOf({ folder: path }) }, `${baseName(path)} /`),
    ),
  );
  const cards = images.map(({ path, name, drawn, error, shares, verdict }) => {
    const picture = make("img", {
      loading: "lazy",
      alt: "",
      src: addressFor("thumbnail", { folder, image: path }),
    });
    const lines = [
      make("p", { title: name }, name),
      make(
        "p",
        { className: "faint" },
        drawn.length ? `Strokes: ${drawn.join(", ")}` : "No strokes",
      ),
    ];
    if (error !== null) {
      lines.push(
        make(
          "p",
          { className: verdict ?? "" },
          `Expected error ${error.toFixed(0)}%${verdict ? ` · ${verdict}` : ""}`,
        ),
      );
    }
    if (shares.length) {
      const text = shares.map(({ name, percent }) => `${name} ${percent.toFixed(1)}%`).join(", ");
      lines.push(make("p", { className: "shares" }, text));
    }
    if (model && error === null)
      lines.push(make("p", { className: "rejected" }, "Not labelled by this model"));
    const href = addressOf({ folder, image: path, isReview: error !== null });
    return make("li", {}, make("a", { href }, picture, ...lines));
  });
  element("images").replaceChildren(...cards);
}

/**
 * Show an image's place among those of its folder, and under review the verdict's buttons.
 * @param {Start} start
 * @param {Place} place
 * @param {AbortSignal} signal
 */
export async function showStepping(start, { folder, image, isReview }, signal) {
  /** @type {FolderState} */
  const state = await (await request(addressFor("folder", { folder }), { signal })).json();
  const images = state.images.filter(({ error }) => !isReview || error !== null);
  const number = images.findIndex(({ path }) => path === image);
  if (number < 0) return;
  /** @param {number} step */
  const go = (step) => {
    location.hash = addressOf({ folder, image: images[number + step]?.path, isReview });
  };
  /** @param {Error} error */
  const complain = (error) => banner("problem", inWords(error.message, start));
  /** @param {string} verdict */
  const judge = (verdict) =>
    outbox.send("judge", { folder, image, verdict }).then(() => go(1), complain);

  element("stepping").hidden = false;
  say("position", `${number + 1} of ${images.length}`);
  button("previous").onclick = () => go(-1);
  button("next").onclick = () => go(1);
  const { error, verdict } = images[number];
  element("verdict").hidden = !isReview;
  const said = verdict
    ? `You have ${verdict} it.`
    : "Draw where it is wrong, and see the effect at once.";
  say("verdict-text", `The expected error is ${error?.toFixed(0)}%. ${said}`);
  button("accept").onclick = () => judge("accepted");
  button("reject").onclick = () => judge("rejected");
  button("retrain").onclick = async () => {
    if (await train(state).catch(complain)) location.hash = addressOf({ folder });
  };
}
