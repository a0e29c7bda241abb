import { clock, element } from "./dom.js";

// An interval that was typed as a frame's time must hold that frame. `rig.dataset.labels` has the same figure.
export const ROUNDING_S = 1e-6;
const LARGEST_ZOOM = 256;

export const holds = (interval, timeS) => interval.start_s <= timeS + ROUNDING_S && timeS + ROUNDING_S < interval.end_s;

// Intervals that overlap go into rows of their own.
function inRows(intervals) {
  const rows = [[]];
  for (const interval of intervals.toSorted((first, second) => first.start_s - second.start_s)) {
    const row = rows.find((own) => !own.length || own.at(-1).end_s <= interval.start_s + ROUNDING_S);
    if (row) row.push(interval);
    else rows.push([interval]);
  }
  return rows;
}

// Lanes of named intervals. A lane is { name, intervals, onDrag }, and an interval { start_s, end_s, text, hue }.
export class Timeline {
  #zoom = 1;
  #names = element("div", { className: "lane-names" });
  #lanes = element("div");
  #playhead = element("div", { className: "playhead" });
  #strip = element("div", { className: "strip" }, this.#lanes, this.#playhead);
  #window = element("div", { className: "strip-window", tabIndex: -1 }, this.#strip);
  root = element("div", { className: "timeline" }, this.#names, this.#window);

  constructor(durationS, onSeek) {
    this.durationS = durationS;
    this.onSeek = onSeek;
    this.#strip.onpointerdown = (event) => this.#follow(event, onSeek);
  }

  show(lanes) {
    const drawn = lanes.flatMap((lane) => inRows(lane.intervals).map((row, index) => ({ lane, row, index })));
    this.#names.replaceChildren(...drawn.map(({ lane, index }) => element("div", {}, index ? "" : lane.name)));
    this.#lanes.replaceChildren(
      ...drawn.map(({ lane, row }) =>
        element(
          "div",
          { className: "lane" },
          row.map((interval) => this.#block(lane, interval)),
        ),
      ),
    );
  }

  moveTo(timeS) {
    this.timeS = timeS;
    this.#playhead.style.left = this.#share(timeS);
    if (this.#zoom === 1) return;
    const leftPx = this.#playhead.offsetLeft - this.#window.scrollLeft;
    if (leftPx < 0 || leftPx > this.#window.clientWidth) this.#centre();
  }

  zoomBy(factor) {
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), LARGEST_ZOOM);
    this.#strip.style.width = `${100 * this.#zoom}%`;
    this.#centre();
  }

  #centre() {
    this.#window.scrollLeft = this.#playhead.offsetLeft - this.#window.clientWidth / 2;
  }

  #share(timeS) {
    return `${(100 * timeS) / this.durationS}%`;
  }

  #block(lane, interval) {
    const [startS, endS] = [Math.max(interval.start_s, 0), Math.min(interval.end_s, this.durationS)];
    const style = { left: this.#share(startS), width: this.#share(endS - startS), "--hue": interval.hue ?? 0 };
    const title = `${interval.text}, ${clock(startS)} to ${clock(endS)}`;
    const block = element("div", { className: `block ${interval.kind ?? ""}`, title, style }, interval.text);
    for (const edge of lane.onDrag ? ["start_s", "end_s"] : []) {
      const onpointerdown = (event) => {
        event.stopPropagation();
        this.#follow(event, this.onSeek, (timeS) => lane.onDrag(interval, edge, timeS));
      };
      block.append(element("span", { className: `handle ${edge}`, onpointerdown }));
    }
    return block;
  }

  // The picture follows the pointer, so that a boundary is dropped on the frame that is seen.
  #follow(down, onMove, onDrop) {
    const timeAt = ({ clientX }) => {
      const { left, width } = this.#strip.getBoundingClientRect();
      return Math.min(Math.max((clientX - left) / width, 0), 1) * this.durationS;
    };
    this.#strip.setPointerCapture(down.pointerId);
    this.#strip.onpointermove = (event) => onMove(timeAt(event));
    this.#strip.onlostpointercapture = () => {
      this.#strip.onpointermove = this.#strip.onpointerup = null;
    };
    this.#strip.onpointerup = (up) => Math.abs(up.clientX - down.clientX) > 2 && onDrop?.(timeAt(up));
    onMove(timeAt(down));
  }
}
