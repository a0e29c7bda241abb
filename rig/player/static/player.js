import { button, clock, element, listenToKeys } from "./dom.js";
import { Tiles } from "./tiles.js";
import { holds, ROUNDING_S, Timeline } from "./timeline.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4];
// The golden angle keeps neighbouring labels far apart in colour.
const HUE_STEP_DEGREES = 137.5;
export const PLAYER_KEYS = [
  ["Space", "Play or pause"],
  ["← →", "One frame; with Shift, one second"],
  ["↑ ↓", "Faster or slower"],
  ["[ ]", "The previous or next boundary, mark or fault"],
  ["Home End", "The first or last frame"],
  ["+ -", "Zoom the timeline"],
  ["v", "Enlarge each view in turn"],
];

// The caption is only ever written together with the pictures, from the frame number that came with them.
//
// `source.get(frame, widthsPx)` gives { frame, views }, with an image or a problem for each view.
// `source.play(frame, speed, widthsPx, signal)` yields the same as time passes.
export class Player {
  frame = null;
  onShown = () => {};
  #wanted = 0;
  #isStale = false;
  #fetching = null;
  #playing = null;
  #speed = 1;
  #lanes = [];

  constructor(take, source) {
    Object.assign(this, { take, source });
    this.tiles = new Tiles(take.views, () => this.refresh());
    this.timeline = new Timeline(take.duration_s, (timeS) => this.goTo(Math.floor(timeS * take.fps)));
    this.caption = element("output", { id: "now", ariaLive: "off" });
    this.status = element("span", { id: "waiting", role: "status" }, "Waiting for the picture…");
    this.playButton = button("Play", () => this.toggle());
    this.speedButton = button("1×", () => this.setSpeed(SPEEDS[(SPEEDS.indexOf(this.#speed) + 1) % SPEEDS.length]));
    this.speedButton.title = "Speed";
    this.controls = element(
      "div",
      { className: "controls" },
      button("◀ Frame", () => this.step(-1)),
      this.playButton,
      button("Frame ▶", () => this.step(1)),
      this.speedButton,
      this.caption,
      this.status,
    );
    this.root = element("section", { className: "player" }, this.tiles.root, this.controls, this.timeline.root);
    listenToKeys((key) => this.#actions[key]);
  }

  #actions = {
    " ": () => this.toggle(),
    ArrowLeft: ({ shiftKey }) => this.step(shiftKey ? -Math.round(this.take.fps) : -1),
    ArrowRight: ({ shiftKey }) => this.step(shiftKey ? Math.round(this.take.fps) : 1),
    ArrowUp: () => this.setSpeed(Math.min(this.#speed * 2, SPEEDS.at(-1))),
    ArrowDown: () => this.setSpeed(Math.max(this.#speed / 2, SPEEDS[0])),
    "[": () => this.goTo(this.#landmarks.findLast((frame) => frame < this.#wanted) ?? 0),
    "]": () => this.goTo(this.#landmarks.find((frame) => frame > this.#wanted) ?? this.take.frames),
    Home: () => this.goTo(0),
    End: () => this.goTo(this.take.frames),
    "+": () => this.timeline.zoomBy(2),
    "=": () => this.timeline.zoomBy(2),
    "-": () => this.timeline.zoomBy(0.5),
    v: () => this.tiles.enlargeNext(),
  };

  // The first frame that an interval which begins at this time holds.
  frameAt(timeS) {
    return Math.ceil((timeS - ROUNDING_S) * this.take.fps);
  }

  // One lane for each tier of some labels, by name and in each label's own colour.
  lanesOf(intervals, names, extra = {}) {
    const named = intervals.map((interval) => {
      const place = this.take.vocabulary.findIndex(({ id }) => id === interval.label);
      const text = `${interval.label} ${this.take.vocabulary[place]?.name ?? ""}`.trim();
      return { ...interval, text, hue: (150 + place * HUE_STEP_DEGREES) % 360, original: interval };
    });
    const ofTier = (tier) => named.filter((interval) => interval.tier === tier);
    return [
      { name: names[0], intervals: ofTier("gesture"), ...extra },
      { name: names[1], intervals: ofTier("error"), ...extra },
    ];
  }

  // The labels of lanes that are `inCaption` are named beside the frame number.
  showLanes(lanes) {
    const cuts = this.take.cuts.map(([start_s, end_s]) => ({ start_s, end_s, text: "cut", kind: "cut" }));
    const events = this.take.events.map((event) => ({ ...event, text: event.name, kind: "event" }));
    const own = { name: "Marks, faults", intervals: [...events, ...cuts], inCaption: true };
    this.#lanes = [...lanes, ...(own.intervals.length || !lanes.length ? [own] : [])];
    this.timeline.show(this.#lanes);
    this.#writeCaption();
  }

  goTo(frame) {
    this.#stopPlaying();
    this.#wanted = Math.min(Math.max(frame, 0), this.take.frames - 1);
    if (this.#wanted !== this.frame || this.#fetching) this.#fetch();
  }

  step(frames) {
    this.goTo(this.#wanted + frames);
  }

  // Draws the same frame again, as after a change of size or of a mask.
  refresh() {
    if (this.#playing) return;
    this.#isStale = true;
    this.#fetch();
  }

  // Once the frame that was last asked for is on the screen. Null if it could not be shown.
  async shownFrame() {
    await this.#fetching;
    return this.#playing || this.frame === this.#wanted ? this.frame : null;
  }

  setSpeed(speed) {
    this.#speed = speed;
    this.speedButton.textContent = `${speed}×`;
    if (this.#playing) this.#play();
  }

  toggle() {
    if (this.#playing) {
      this.#stopPlaying();
      // The still comes by the same exact way as after a step.
      this.refresh();
    } else this.#play();
  }

  // The frame on the screen or, just after a step, the one that is on its way.
  get meantFrame() {
    return this.#wanted;
  }

  get #landmarks() {
    const intervals = this.#lanes.flatMap((lane) => lane.intervals);
    const frames = intervals.flatMap(({ start_s, end_s }) => [this.frameAt(start_s), this.frameAt(end_s)]);
    return frames.sort((first, second) => first - second);
  }

  #fetch() {
    this.status.textContent = "Waiting for the picture…";
    this.status.className = "";
    this.#fetching ??= this.#fetchUntilShown().finally(() => {
      this.#fetching = null;
    });
  }

  async #fetchUntilShown() {
    try {
      while (this.#isStale || this.frame !== this.#wanted) {
        this.#isStale = false;
        this.#show(await this.source.get(this.#wanted, this.tiles.widthsPx));
      }
      this.status.textContent = "";
    } catch (error) {
      this.#fail(error);
    }
  }

  async #play() {
    this.#stopPlaying();
    const playing = new AbortController();
    this.#playing = playing;
    this.playButton.textContent = "Pause";
    await this.#fetching;
    const from = this.#wanted < this.take.frames - 1 ? this.#wanted : 0;
    try {
      for await (const shot of this.source.play(from, this.#speed, () => this.tiles.widthsPx, playing.signal)) {
        if (playing.signal.aborted) break;
        this.#wanted = shot.frame;
        this.#show(shot);
        this.status.textContent = "";
      }
    } catch (error) {
      this.#fail(error);
    }
    if (this.#playing === playing) this.#stopPlaying();
  }

  #stopPlaying() {
    this.#playing?.abort();
    this.#playing = null;
    this.playButton.textContent = "Play";
  }

  #show({ frame, views }) {
    this.frame = frame;
    const isCut = this.take.cuts.some(([start_s, end_s]) => holds({ start_s, end_s }, frame / this.take.fps));
    for (const [index, view] of views.entries()) this.tiles.draw(index, isCut ? { problem: "Cut" } : view);
    this.timeline.moveTo(frame / this.take.fps);
    this.#writeCaption();
    this.onShown();
  }

  #fail(error) {
    this.frame = null;
    for (const index of this.take.views.keys()) this.tiles.draw(index, {});
    this.#writeCaption();
    this.status.textContent = error.message;
    this.status.className = "fail";
  }

  #writeCaption() {
    const timeS = this.frame / this.take.fps;
    const intervals = this.#lanes.filter((lane) => lane.inCaption).flatMap((lane) => lane.intervals);
    const isHere = (interval) =>
      interval.start_s === interval.end_s ? this.frameAt(interval.start_s) === this.frame : holds(interval, timeS);
    const parts = [`frame ${this.frame}`, clock(timeS), ...intervals.filter(isHere).map(({ text }) => text)];
    this.caption.textContent = this.frame === null ? "" : parts.join(" · ");
  }
}

export function keyHelp(keys) {
  const rows = keys.flatMap(([key, meaning]) => [
    element("dt", {}, element("kbd", {}, key)),
    element("dd", {}, meaning),
  ]);
  return element("details", { className: "keys" }, element("summary", {}, "Keys"), element("dl", {}, rows));
}
