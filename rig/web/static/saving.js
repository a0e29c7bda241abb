import { button, element } from "../player/dom.js";
import { call, Refusal } from "./server.js";

const SAVE_AFTER_MS = 2000;
const RETRY_AFTER_MS = 3000;

// Keeps each edit in the browser at once, and in the study within two seconds. Every save is a new version.
export class Saver {
  status = element("p", { id: "saved", role: "status" });
  warning = element("p", { className: "fail", role: "alert" });
  #unsaved = null;
  #saving = null;
  #timer = null;

  constructor(target, stored) {
    this.target = target;
    this.version = stored?.version ?? 0;
    // Each tab has a draft of its own. A new tab takes over one that an earlier tab could not save.
    const prefix = `draft/${target.take}/${target.rater}/${target.is_review ? "review" : "own"}/`;
    const leftBehind = Object.keys(localStorage).find((key) => key.startsWith(prefix));
    this.draftKey = prefix + crypto.randomUUID();
    this.draft = leftBehind && JSON.parse(localStorage.getItem(leftBehind));
    if (this.draft) {
      this.version = this.draft.base_version;
      this.keep(this.draft.intervals, this.draft.is_finished);
      localStorage.removeItem(leftBehind);
    } else
      this.#say(
        stored
          ? this.#savedText(target.is_review ? stored.is_verified : stored.is_finished)
          : "Nothing is labelled yet.",
        "muted",
      );
    addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault());
  }

  warn(text) {
    this.warning.textContent = text;
  }

  keep(intervals, isFinished) {
    this.#unsaved = { intervals, is_finished: isFinished };
    this.#keepDraft();
    this.#say("Saving…", "muted");
    this.#timer ??= setTimeout(() => this.flush(), SAVE_AFTER_MS);
  }

  // True once the study has everything.
  flush() {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#saving ??= this.#saveAll().finally(() => {
      this.#saving = null;
    });
    return this.#saving;
  }

  async #saveAll() {
    try {
      while (this.#unsaved) {
        // A save whose answer was lost is sent again as it was, so that the server can recognise it.
        this.sent ??= this.#unsaved;
        this.version = (await call("labels", { ...this.target, ...this.sent, base_version: this.version })).version;
        if (this.#unsaved === this.sent) this.#unsaved = null;
        this.#keepDraft();
        if (!this.#unsaved) this.#say(this.#savedText(this.sent.is_finished), "pass");
        this.sent = null;
      }
      return true;
    } catch (error) {
      this.#explain(error);
      return false;
    }
  }

  #explain(error) {
    if (error instanceof Refusal) this.sent = null;
    if (!error.isConflict) {
      this.#say(`Not saved yet; this browser keeps your work and tries again. ${error.message}`, "fail");
      this.#timer ??= setTimeout(() => this.flush(), RETRY_AFTER_MS);
      return;
    }
    // Either way, both sides end up in the study, and the chosen one is the newer.
    const settle = async (useTheirs) => {
      const { own, reference } = await call("take", { take: this.target.take, rater: this.target.rater });
      const theirs = this.target.is_review ? reference : own;
      this.version = theirs.version;
      if (!(await this.flush()) || !useTheirs) return;
      this.keep(theirs.intervals, this.target.is_review ? theirs.is_verified : theirs.is_finished);
      if (await this.flush()) location.reload();
    };
    this.#say(`Not saved. ${error.message} `, "fail");
    this.status.append(
      button("Load those", () => settle(true)),
      button("Keep mine", () => settle(false)),
    );
  }

  #keepDraft() {
    if (!this.#unsaved) localStorage.removeItem(this.draftKey);
    else localStorage.setItem(this.draftKey, JSON.stringify({ ...this.#unsaved, base_version: this.version }));
  }

  #savedText(isFinished) {
    const state = isFinished ? (this.target.is_review ? ", verified" : ", finished") : "";
    return `✓ Saved as version ${this.version}${state}`;
  }

  #say(text, className) {
    this.status.textContent = text;
    this.status.className = className;
  }
}
