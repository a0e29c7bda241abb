import { button, element, listenToKeys } from "../player/dom.js";
import { holds } from "../player/timeline.js";
import * as edits from "./edits.js";
import { askForm, askUnanswered } from "./rating.js";
import { Saver } from "./saving.js";

// The bottom row of letters is kept for commands.
const LABEL_KEYS = [..."1234567890qwertyuiopasdfghjklQWERTYUIOPASDFGHJKL"];
export const LABELLING_KEYS = [
  [", .", "Move the nearest boundary by a frame"],
  ["b", "Bring the nearest boundary to this frame"],
  ["Delete", "Remove the gesture here"],
  ["Ctrl+Z", "Undo; with Shift, redo"],
];

// Edits a rater's own labels or, in a review, the reference.
export class Labeller {
  #undone = [];
  #earlier = [];
  // For each error that has begun and not ended, its first frame.
  #openErrors;
  #buttons = new Map();
  #queue = Promise.resolve();

  constructor(player, isReview, otherLanes, onFinished) {
    Object.assign(this, { player, take: player.take, isReview, otherLanes, onFinished });
    const stored = isReview ? this.take.reference : this.take.own;
    this.saver = new Saver({ take: this.take.id, rater: this.take.rater, is_review: isReview }, stored);
    this.intervals = this.saver.draft?.intervals ?? stored?.intervals ?? [];
    this.isFinished = this.saver.draft?.is_finished ?? Boolean(isReview ? stored?.is_verified : stored?.is_finished);
    this.openErrorsKey = `open/${this.take.id}/${this.take.rater}/${isReview}/${this.take.fps}`;
    this.#openErrors = new Map(JSON.parse(localStorage.getItem(this.openErrorsKey)));
    this.actions = {
      ",": this.#atShownFrame((frame) => this.#moveNearestEdge(frame, (edge) => edge - 1)),
      ".": this.#atShownFrame((frame) => this.#moveNearestEdge(frame, (edge) => edge + 1)),
      b: this.#atShownFrame((frame) => this.#moveNearestEdge(frame, () => frame)),
      Delete: this.#atShownFrame((frame) => this.change(edits.withoutGestureAt(this.intervals, this.#timeOf(frame)))),
      "Ctrl+z": this.#inTurn(() => this.#travel(this.#earlier, this.#undone)),
      "Ctrl+Z": this.#inTurn(() => this.#travel(this.#undone, this.#earlier)),
      "Ctrl+Enter": this.#inTurn(() => this.#finish()),
    };
    this.actions.Backspace = this.actions.Delete;
    this.panel = this.#makePanel();
    listenToKeys((key) => {
      const action = this.actions[key];
      return action && ((event) => (!event.repeat || ",.".includes(key)) && action());
    });
    addEventListener("beforeunload", (event) => this.#openErrors.size && event.preventDefault());
    player.onShown = () => (this.#openErrors.size ? this.show() : this.#markCurrent());
    this.show();
  }

  change(intervals) {
    if (intervals === this.intervals) return;
    this.#earlier.push([this.intervals, this.isFinished]);
    this.#undone = [];
    this.#set(intervals, false);
  }

  show() {
    if (this.#openErrors.size) localStorage.setItem(this.openErrorsKey, JSON.stringify([...this.#openErrors]));
    else localStorage.removeItem(this.openErrorsKey);
    const open = [...this.#openErrors].map(([label, first]) => ({
      ...this.#errorBetween(label, first, this.player.frame),
      kind: "open",
    }));
    const onDrag = ({ original, kind }, edge, timeS) =>
      kind === "open" || this.#moveEdge(original, edge, Math.floor(timeS * this.take.fps));
    const names = this.isReview ? ["Reference", ""] : ["Gestures", "Errors"];
    const own = this.player.lanesOf([...this.intervals, ...open], names, { inCaption: true, onDrag });
    this.player.showLanes([...own, ...this.otherLanes]);
    this.#markCurrent();
  }

  #makePanel() {
    const keys = LABEL_KEYS.values();
    const labelButton = (label, key, act) => {
      const action = this.#atShownFrame(act);
      const made = button(label ? `${label.id} ${label.name}` : "idle", action, key);
      made.title = made.lastChild.textContent;
      if (key) this.actions[key] = action;
      if (label) this.#buttons.set(label.id, made);
      return made;
    };
    const ofTier = (tier) => this.take.vocabulary.filter((label) => label.tier === tier);
    const gestures = ofTier("gesture").map((label) =>
      labelButton(label, keys.next().value, (frame) => this.#beginGesture(label.id, frame)),
    );
    const errors = ofTier("error").map((label) =>
      labelButton(label, keys.next().value, (frame) => this.#toggleError(label.id, frame)),
    );
    const finish = button(this.isReview ? "Mark as verified" : "Finish", this.actions["Ctrl+Enter"], "Ctrl+Enter");
    finish.className = "primary";
    const section = (title, hint, buttons) => [
      element("h2", {}, title, element("small", {}, hint)),
      element("div", { className: "label-keys" }, buttons),
    ];
    return element(
      "div",
      {},
      element(
        "div",
        { className: "bar" },
        finish,
        button("Undo", this.actions["Ctrl+z"]),
        this.take.forms.map((form) => button(`${form.title}…`, () => askForm(this.take, form))),
      ),
      this.saver.status,
      this.saver.warning,
      section("Gestures", "press where one begins", [
        ...gestures,
        labelButton(null, "x", (frame) => this.#beginGesture(null, frame)),
      ]),
      errors.length > 0 && section("Errors", "press at its first and its last frame", errors),
    );
  }

  // Keys take effect in the order in which they were pressed, even if a picture is still on its way.
  #inTurn(act) {
    return () => {
      this.#queue = this.#queue.then(act).catch(reportError);
    };
  }

  #atShownFrame(act) {
    return () => {
      const meant = this.player.meantFrame;
      this.#inTurn(async () => {
        if ((await this.player.shownFrame()) !== null) act(meant);
        else this.saver.warn(`A key at frame ${meant} was not applied, since that picture could not be shown.`);
      })();
    };
  }

  #timeOf(frame) {
    return Math.min(frame / this.take.fps, this.take.duration_s);
  }

  #beginGesture(label, frame) {
    this.change(edits.withGestureFrom(this.intervals, label, this.#timeOf(frame), this.take.duration_s));
  }

  #errorBetween(label, frame, otherFrame) {
    const [first, last] = [Math.min(frame, otherFrame), Math.max(frame, otherFrame)];
    return { tier: "error", label, start_s: this.#timeOf(first), end_s: this.#timeOf(last + 1) };
  }

  // Inside an error of its own kind, the key removes that error.
  #toggleError(label, frame) {
    const first = this.#openErrors.get(label);
    const here = this.intervals.find((interval) => interval.label === label && holds(interval, this.#timeOf(frame)));
    if (this.#openErrors.delete(label)) this.change([...this.intervals, this.#errorBetween(label, first, frame)]);
    else if (here) this.change(this.intervals.filter((interval) => interval !== here));
    else this.#openErrors.set(label, frame);
    this.show();
  }

  #moveNearestEdge(frame, destination) {
    const nearest = edits.nearestEdge(this.intervals, this.#timeOf(frame));
    if (!nearest) return;
    const { interval, edge } = nearest;
    this.#moveEdge(interval, edge, destination(this.player.frameAt(interval[edge])));
  }

  #moveEdge(interval, edge, frame) {
    const { fps, duration_s } = this.take;
    const { intervals, toS } = edits.withEdgeMoved(this.intervals, interval, edge, frame / fps, 1 / fps, duration_s);
    this.change(intervals);
    this.player.goTo(this.player.frameAt(toS));
  }

  #travel(from, to) {
    if (this.#openErrors.size) {
      this.#openErrors.delete([...this.#openErrors.keys()].at(-1));
      this.show();
    } else if (from.length) {
      to.push([this.intervals, this.isFinished]);
      this.#set(...from.pop());
    }
  }

  // An error that is still open lasts to the end of the take.
  async #finish() {
    if (!this.isReview && !(await askUnanswered(this.take))) return;
    for (const label of [...this.#openErrors.keys()]) this.#toggleError(label, this.take.frames - 1);
    this.#set(this.intervals, true);
    if (await this.saver.flush()) this.onFinished();
  }

  #set(intervals, isFinished) {
    Object.assign(this, { intervals, isFinished });
    this.saver.keep(intervals, isFinished);
    this.show();
  }

  #markCurrent() {
    const timeS = this.#timeOf(this.player.frame);
    const current = new Set(this.intervals.filter((interval) => holds(interval, timeS)).map(({ label }) => label));
    for (const [label, made] of this.#buttons) made.ariaPressed = current.has(label) || this.#openErrors.has(label);
  }
}
