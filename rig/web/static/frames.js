import { pause } from "../player/dom.js";
import { callForPictures } from "./server.js";

const MOST_KEPT = 24;
// A picture that has been withdrawn or masked meanwhile is not shown again for longer than this.
const KEPT_MS = 5000;
const LOOK_AHEAD_AFTER_MS = 30;

// The player's source of frames, decoded and masked by the server.
export class ServerFrames {
  #kept = new Map();
  #previous = -1;
  #lookingAhead;

  constructor(take) {
    this.take = take;
  }

  forget() {
    this.#kept.clear();
  }

  async get(frame, widthsPx) {
    clearTimeout(this.#lookingAhead);
    const next = frame + (frame === this.#previous - 1 ? -1 : 1);
    this.#previous = frame;
    const shot = await this.#fetch(frame, widthsPx);
    if (next >= 0 && next < this.take.frames) {
      this.#lookingAhead = setTimeout(() => this.#fetch(next, widthsPx).catch(() => {}), LOOK_AHEAD_AFTER_MS);
    }
    return shot;
  }

  // It keeps to the clock, and leaves frames out if the server cannot keep up.
  async *play(first, speed, widthsPx, signal) {
    const frameMs = 1000 / this.take.fps / speed;
    const last = this.take.frames - 1;
    const startMs = performance.now();
    let coming = this.#fetch(first, widthsPx());
    while (coming && !signal.aborted) {
      const shot = await coming;
      const due = first + Math.ceil((performance.now() - startMs) / frameMs);
      coming = shot.frame < last && this.#fetch(Math.min(Math.max(due, shot.frame + 1), last), widthsPx());
      await pause(startMs + (shot.frame - first) * frameMs - performance.now());
      yield shot;
    }
  }

  #fetch(frame, widthsPx) {
    const key = `${frame}/${widthsPx}`;
    if (!(performance.now() - this.#kept.get(key)?.askedMs < KEPT_MS)) {
      const shot = this.#ask(frame, widthsPx);
      shot.catch(() => this.forget());
      this.#kept.set(key, { shot, askedMs: performance.now() });
    }
    const { shot } = this.#kept.get(key);
    if (this.#kept.size > MOST_KEPT) this.#kept.delete(this.#kept.keys().next().value);
    return shot;
  }

  async #ask(frame, widthsPx) {
    const { id, fps } = this.take;
    const reply = await callForPictures("instant", { take: id, frame, fps, widths_px: widthsPx });
    const views = reply.views.map(({ problem, source_frame, residual_s }, index) => {
      const offset = `${residual_s < 0 ? "−" : "+"}${Math.abs(1000 * residual_s).toFixed(0)} ms`;
      return problem ? { problem } : { image: reply.images[index], note: `#${source_frame} ${offset}` };
    });
    return { frame: reply.frame, views };
  }
}
