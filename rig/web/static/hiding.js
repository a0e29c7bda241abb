import { button, element, listenToKeys } from "../player/dom.js";
import { holds } from "../player/timeline.js";
import { call } from "./server.js";

export const HIDING_KEYS = [
  ["c", "Cut a span: at its first and its last frame. Inside a cut, restore it"],
  ["m", "Draw a mask on a view"],
];

// Cuts and masks. The server applies both, so the picture that follows is what every export will show.
export function hidingTools(player, onChanged) {
  const { take } = player;
  const status = element("span", { role: "status", className: "muted" });
  let firstCutFrame = null;

  async function send(name, change, done) {
    try {
      Object.assign(take, await call(name, { take: take.id, ...change }));
      status.textContent = done;
    } catch (error) {
      status.textContent = error.message;
    }
    player.source.forget();
    player.refresh();
    onChanged();
  }

  async function cut() {
    const frame = player.meantFrame;
    const here = take.cuts.find(([start_s, end_s]) => holds({ start_s, end_s }, frame / take.fps));
    if (firstCutFrame !== null) {
      const span_s = [Math.min(firstCutFrame, frame) / take.fps, (Math.max(firstCutFrame, frame) + 1) / take.fps];
      firstCutFrame = null;
      await send("cut", { span_s, is_cut: true }, "Cut. It is black in every export that is made from now on.");
    } else if (!here) {
      firstCutFrame = frame;
      status.textContent = `The cut begins at frame ${frame}. Go to its last frame, and press c. Esc cancels.`;
    } else if (confirm("Show this span again, here and in exports?")) {
      await send("cut", { span_s: here, is_cut: false }, "Restored.");
    }
  }

  function setDrawing(isDrawing) {
    player.tiles.root.classList.toggle("drawing", isDrawing);
    status.textContent = isDrawing ? "Drag a box over what must never be shown. Esc cancels." : "";
    firstCutFrame = null;
  }

  function drawBox({ view, picture }, down) {
    const { left, top, width, height } = picture.getBoundingClientRect();
    const within = (share) => Math.min(Math.max(share, 0), 1);
    const box = element("div", { className: "drawn-box" });
    const partAt = (event) => {
      const xs = [down, event].map(({ clientX }) => within((clientX - left) / width));
      const ys = [down, event].map(({ clientY }) => within((clientY - top) / height));
      return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
    };
    picture.append(box);
    picture.setPointerCapture(down.pointerId);
    picture.onpointermove = (event) => {
      const [x0, y0, x1, y1] = partAt(event);
      box.style.inset = [y0, 1 - x1, 1 - y1, x0].map((share) => `${100 * share}%`).join(" ");
    };
    picture.onpointerup = (up) => {
      const part = partAt(up);
      picture.onpointermove = picture.onpointerup = null;
      picture.addEventListener("click", (event) => event.stopPropagation(), { once: true });
      const question = `Hide this part of ${view.name} in every take? Only “rig mask ${view.name} --clear” undoes it.`;
      const isWanted = part[2] > part[0] && part[3] > part[1] && confirm(question);
      box.remove();
      setDrawing(false);
      if (isWanted) send("mask", { view: view.name, part }, `Masked in every take of ${view.name}.`);
    };
  }

  for (const tile of player.tiles.tiles) {
    tile.picture.onpointerdown = (event) => player.tiles.root.classList.contains("drawing") && drawBox(tile, event);
  }
  const actions = { c: cut, m: () => setDrawing(true), Escape: () => setDrawing(false) };
  listenToKeys((key) => actions[key]);
  return element("div", { className: "bar" }, button("Cut", actions.c, "c"), button("Mask", actions.m, "m"), status);
}
