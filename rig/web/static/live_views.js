import { element, pause } from "../player/dom.js";
import { Tiles } from "../player/tiles.js";
import { keepAsking } from "./live.js";
import { call, unbundle } from "./server.js";

const RETRY_AFTER_MS = 500;
// After this long, a picture must not pass for a live one.
const STALE_AFTER_MS = 1500;
const [GRID_COLUMNS, GRID_ROWS] = [8, 6];

// Every source's live picture, with the technician's overlays. `shown` says which of those are wanted.
export class LiveViews {
  #ending = new AbortController();

  constructor(names, shown) {
    this.shown = shown;
    this.tiles = new Tiles(names.map((name) => ({ name, aspect: 4 / 3 })));
    this.views = this.tiles.tiles.map((tile, index) => {
      const view = { index, name: tile.view.name, tile, arrivalsMs: [], covered: new Set(), mostSharpness: 0 };
      const onLost = () => this.tiles.draw(index, { problem: "No connection" });
      keepAsking(
        `pictures/${view.name}`,
        () => shown,
        (data) => this.#take(view, data),
        onLost,
        this.#ending.signal,
      );
      return view;
    });
  }

  end() {
    this.#ending.abort();
  }

  showLeds(checks) {
    for (const view of this.views) view.led = checks.find(({ device, led }) => device === view.name && led)?.led;
  }

  async reset() {
    for (const view of this.views) {
      Object.assign(view, { covered: new Set(), mostSharpness: 0, reference: null });
      if (!this.shown.reference) continue;
      const { answer } = await call("bench", { name: "reference-picture", arguments: { source: view.name } });
      view.reference = answer && element("img", { src: `data:image/jpeg;base64,${answer}` });
    }
  }

  async #take(view, data) {
    const { images, problem, ...facts } = await unbundle(data);
    const nowMs = performance.now();
    if (problem) {
      this.tiles.draw(view.index, { problem });
      await pause(RETRY_AFTER_MS);
    } else if (images.length) {
      const [image] = images;
      view.arrivalsMs = [...view.arrivalsMs.slice(-19), nowMs];
      view.tile.picture.style.setProperty("--aspect", image.width / image.height);
      this.tiles.draw(view.index, { image, note: this.#note(view, facts) });
      this.#drawOverlays(view, facts.corners ?? []);
      image.close();
    } else if (nowMs - view.arrivalsMs.at(-1) > STALE_AFTER_MS) {
      view.tile.note.textContent = `no new picture for ${Math.round((nowMs - view.arrivalsMs.at(-1)) / 1000)} s`;
    }
  }

  #note(view, { sharpness, clipped_share }) {
    const { arrivalsMs, led } = view;
    const fps = (1000 * (arrivalsMs.length - 1)) / (arrivalsMs.at(-1) - arrivalsMs[0]);
    view.mostSharpness = Math.max(view.mostSharpness, sharpness ?? 0);
    const hasFigures = this.shown.figures && sharpness !== undefined;
    const parts = [
      fps && `${fps.toFixed(0)} fps`,
      hasFigures && `sharpness ${sharpness} (best ${view.mostSharpness})`,
      hasFigures && `${(100 * clipped_share).toFixed(1)} % clipped`,
      this.shown.figures && led?.is_too_bright && "LED too bright",
      this.shown.reference && !view.reference && "not calibrated",
      this.shown.board && `board covers ${Math.round((100 * view.covered.size) / GRID_COLUMNS / GRID_ROWS)} %`,
    ];
    return parts.filter(Boolean).join(" · ");
  }

  #drawOverlays({ tile, reference, covered, led }, corners) {
    const { width, height } = tile.canvas;
    const context = tile.canvas.getContext("2d");
    context.save();
    if (this.shown.reference && reference) {
      context.globalAlpha = 0.5;
      context.drawImage(reference, 0, 0, width, height);
      context.globalAlpha = 1;
    }
    context.fillStyle = "#3ddc8455";
    for (const [x, y] of corners) covered.add(Math.floor(y * GRID_ROWS) * GRID_COLUMNS + Math.floor(x * GRID_COLUMNS));
    const [cellWidth, cellHeight] = [width / GRID_COLUMNS, height / GRID_ROWS];
    for (const cell of this.shown.board ? covered : []) {
      const [column, row] = [cell % GRID_COLUMNS, Math.floor(cell / GRID_COLUMNS)];
      context.fillRect(column * cellWidth + 1, row * cellHeight + 1, cellWidth - 2, cellHeight - 2);
    }
    if (this.shown.figures && led) {
      context.strokeStyle = led.is_too_bright ? "#ffb020" : "#3ddc84";
      context.lineWidth = width / 200;
      context.beginPath();
      context.arc(led.x * width, led.y * height, width / 25, 0, 2 * Math.PI);
      context.stroke();
    }
    context.restore();
  }
}
