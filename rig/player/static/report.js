import { element, pause } from "./dom.js";
import { keyHelp, PLAYER_KEYS, Player } from "./player.js";

const PATIENCE_MS = 400;
const MOST_SEEKS = 40;

// Frames from one video that holds all views. It goes by what the browser has painted, and never by what it was asked.
class VideoFrames {
  #video = element("video", { muted: true, preload: "auto", playsInline: true, className: "hidden-video" });
  #painted = null;
  #hasPlayed = false;

  constructor(take) {
    this.take = take;
    document.body.append(this.#video);
    this.ready = this.#load(take.video);
    this.ready.catch(() => {});
  }

  async get(frame) {
    await this.ready;
    this.#video.pause();
    // In motion, Firefox may hand over the neighbour of the frame that it names. A still is always sought afresh.
    if (this.#hasPlayed) await this.#seek(this.#painted.frame ? this.#painted.frame - 1 : 1);
    this.#hasPlayed = false;
    return this.#seek(frame);
  }

  async #seek(frame) {
    // A browser may end a seek and keep the old picture. Near its middle, a frame is safe from rounding.
    for (let attempt = 0; attempt < MOST_SEEKS && this.#painted?.frame !== frame; attempt++) {
      const painted = this.#nextPainted();
      if (!this.#video.seeking) this.#video.currentTime = (frame + 0.4 + 0.2 * (attempt % 2)) / this.take.fps;
      await painted;
    }
    if (this.#painted?.frame !== frame) throw new Error(`The browser does not show frame ${frame}. Try another one.`);
    return this.#painted;
  }

  async *play(frame, speed, _widthsPx, signal) {
    yield await this.get(frame);
    if (signal.aborted) return;
    signal.onabort = () => this.#video.pause();
    this.#video.playbackRate = speed;
    this.#hasPlayed = true;
    await this.#video.play().catch(() => {});
    const last = this.take.frames - 1;
    while (!this.#video.paused && !signal.aborted) {
      await this.#nextPainted();
      if (!signal.aborted && (this.#video.ended || this.#painted.frame === last)) yield await this.get(last);
      else yield this.#painted;
    }
  }

  async #load(address) {
    // A server that cannot send parts of a file cannot seek in it either, so the whole is fetched.
    const reply = location.protocol === "file:" ? null : await fetch(address);
    this.#video.src = reply?.ok ? URL.createObjectURL(await reply.blob()) : address;
    await new Promise((resolve, reject) => {
      this.#video.onloadeddata = resolve;
      this.#video.onerror = () => reject(new Error(`${address} is missing or damaged. Run “rig report” again.`));
    });
  }

  async #nextPainted() {
    let request;
    const painted = new Promise((resolve) => {
      request = this.#video.requestVideoFrameCallback((_, { mediaTime }) => {
        this.#painted = { frame: Math.round(mediaTime * this.take.fps), views: this.take.tiles.map(this.#cutOut) };
        resolve();
      });
    });
    await Promise.race([painted, pause(PATIENCE_MS)]);
    this.#video.cancelVideoFrameCallback(request);
  }

  #cutOut = ([left, top, width, height]) => {
    const image = element("canvas", { width, height });
    image.getContext("2d").drawImage(this.#video, left, top, width, height, 0, 0, width, height);
    return { image };
  };
}

const take = JSON.parse(document.querySelector("#take").textContent);
const player = new Player(take, new VideoFrames(take));
player.showLanes(player.lanesOf(take.labels?.intervals ?? [], ["Gestures", "Errors"], { inCaption: true }));
document.querySelector("#player").replaceChildren(player.root, keyHelp(PLAYER_KEYS));
