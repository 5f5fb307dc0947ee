/** Talking to the server. Changes go in order, and strokes are kept here until it has them. */

import { banner } from "./dom.js";

const RETRY_MILLISECONDS = 1000;
const STORED = `tiledseg ${location.pathname} `;

/** The server's refusal, in words. Without `isFinal`, the same request may succeed later. */
export class Refusal extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{error: string, isFinal?: boolean, needsChoice?: boolean}} body
   */
  constructor(status, { error, isFinal = false, needsChoice = false }) {
    super(error);
    this.status = status;
    this.isFinal = isFinal;
    this.needsChoice = needsChoice;
  }
}

/**
 * @param {string} name
 * @param {object} values
 */
export const addressFor = (name, values) =>
  `api/${name}?q=${encodeURIComponent(JSON.stringify(values))}`;

/**
 * @param {string} address
 * @param {RequestInit} [options]
 */
export async function request(address, options) {
  const lost = { error: "The server does not answer. Check that it runs, and any tunnel to it." };
  const response = await fetch(address, options).catch(() => {
    throw new Refusal(0, lost);
  });
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => lost));
  return response;
}

const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));

/** @param {unknown} error */
const isFinal = (error) => error instanceof Refusal && error.isFinal;

/**
 * Hand on every new state of something, until `signal` aborts or the server refuses for good.
 * @template {{stamp: string}} Value
 * @param {string} name
 * @param {object} values
 * @param {AbortSignal} signal
 * @param {(value: Value) => void} onChange
 */
export async function follow(name, values, signal, onChange) {
  let stamp = "";
  while (!signal.aborted) {
    /** @type {Value} */
    let value;
    try {
      value = await (await request(addressFor(name, { ...values, stamp }), { signal })).json();
    } catch (error) {
      if (signal.aborted) return;
      if (isFinal(error)) throw error;
      outbox.complain(error);
      stamp = "";
      await pause();
      continue;
    }
    if (!outbox.waiting.length) banner("connection", "");
    if (value.stamp !== stamp && !signal.aborted) onChange(value);
    stamp = value.stamp;
  }
}

/** @typedef {{id: string, action: string} & Record<string, unknown>} Change */
/** @typedef {{name?: string, document?: string, version?: number, command?: string, existing?: string[]}} Answer */

/**
 * Whether a change is a user's own work, which must outlast the page and the server.
 * @param {Change} change
 */
export const isKept = ({ action }) => action === "draw" || action === "answer";

class Outbox {
  /** @type {Change[]} */
  waiting = [];
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();
  #count = 0;
  #tab = crypto.getRandomValues(new Uint32Array(1))[0];

  /**
   * @param {string} action
   * @param {object} values
   */
  send(action, values) {
    // In the order of these names, changes are in the order of their making.
    const id = `${Date.now()}-${String(this.#count++).padStart(8, "0")}-${this.#tab}`;
    const change = { ...values, id, action };
    if (isKept(change)) keep(change);
    return this.#queue(change);
  }

  /** Send the strokes and answers that an earlier page could not. */
  recover() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORED));
    for (const key of keys.sort()) {
      this.#queue(JSON.parse(localStorage[key])).catch((refusal) => {
        if (refusal.status === 400)
          banner("problem", `An earlier stroke or answer was refused: ${refusal.message}`);
      });
    }
  }

  /** @param {unknown} error */
  complain(error) {
    const count = this.waiting.filter(isKept).length;
    const kept = `${count} ${count > 1 ? "strokes or answers are" : "stroke or answer is"} kept in this browser until then.`;
    const reason = error instanceof Refusal ? error.message : "The server's answer was cut off.";
    banner("connection", count ? `${reason} ${kept}` : reason);
  }

  /** @param {Change} change */
  #queue(change) {
    this.waiting.push(change);
    const answer = this.#last.then(() => this.#deliver(change)).finally(() => this.waiting.shift());
    this.#last = answer.catch(() => {});
    return answer;
  }

  /**
   * @param {Change} change
   * @returns {Promise<Answer>}
   */
  async #deliver(change) {
    const headers = { "Content-Type": "application/json" };
    for (;;) {
      try {
        const response = await request("api/act", {
          method: "POST",
          headers,
          body: JSON.stringify(change),
        });
        const answer = await response.json();
        localStorage.removeItem(STORED + change.id);
        banner("connection", "");
        return answer;
      } catch (error) {
        const status = error instanceof Refusal ? error.status : 0;
        // Only a malformed stroke is dropped. Another server may take one that this one refuses.
        if (status === 400) localStorage.removeItem(STORED + change.id);
        if (isFinal(error) || (status === 500 && !isKept(change))) throw error;
        this.complain(error);
        await pause();
      }
    }
  }
}

/** @param {Change} change */
function keep(change) {
  try {
    localStorage.setItem(STORED + change.id, JSON.stringify(change));
  } catch {
    banner(
      "problem",
      "This browser's storage is full. Keep this tab open until the strokes are sent.",
    );
  }
}

export const outbox = new Outbox();
