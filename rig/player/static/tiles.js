import { bestColumns, element } from "./dom.js";

const THUMBNAIL_WIDTH_PX = 160;

// The views side by side, or one of them enlarged.
export class Tiles {
  enlarged = null;

  constructor(views, onResize = () => {}) {
    this.tiles = views.map((view, index) => {
      const canvas = element("canvas", { role: "img", ariaLabel: view.name });
      const picture = element("div", { className: "picture", style: { "--aspect": view.aspect } }, canvas);
      const [note, problem] = [element("span"), element("p", { className: "problem" })];
      const name = element("button", { type: "button", title: "Enlarge, or shrink again" }, view.name);
      picture.append(element("figcaption", {}, name, note), problem);
      const figure = element("figure", { onclick: () => this.enlarge(index) }, picture);
      return { view, figure, picture, canvas, note, problem };
    });
    this.root = element(
      "div",
      { className: "tiles" },
      this.tiles.map(({ figure }) => figure),
    );
    this.onResize = onResize;
    new ResizeObserver(() => this.#arrange()).observe(this.root);
  }

  enlarge(index) {
    this.enlarged = index === this.enlarged ? null : index;
    this.#arrange();
  }

  enlargeNext() {
    const next = (this.enlarged ?? -1) + 1;
    this.enlarge(next < this.tiles.length ? next : null);
  }

  // How many pixels each view needs. An enlarged one gets all that it has.
  get widthsPx() {
    return this.tiles.map(({ view, picture }, index) => {
      if (this.enlarged !== null) return index === this.enlarged ? view.width_px : THUMBNAIL_WIDTH_PX;
      return Math.min(view.width_px, Math.ceil((picture.clientWidth * devicePixelRatio) / 32) * 32);
    });
  }

  // Without an image, the tile goes blank and says why.
  draw(index, { image, note = "", problem = "" }) {
    const tile = this.tiles[index];
    const { canvas } = tile;
    if (image && (canvas.width !== image.width || canvas.height !== image.height)) {
      [canvas.width, canvas.height] = [image.width, image.height];
    }
    const context = canvas.getContext("2d");
    if (image) context.drawImage(image, 0, 0);
    else context.clearRect(0, 0, canvas.width, canvas.height);
    tile.note.textContent = note;
    tile.problem.textContent = problem;
  }

  #arrange() {
    const count = this.tiles.length;
    if (!count) return;
    const aspect = this.tiles.reduce((sum, { view }) => sum + view.aspect, 0) / count;
    const columns = bestColumns(count, aspect, this.root);
    this.root.style.setProperty("--columns", columns);
    this.root.style.setProperty("--rows", this.enlarged === null ? Math.ceil(count / columns) : Math.max(count - 1, 1));
    this.root.classList.toggle("one-enlarged", this.enlarged !== null && count > 1);
    for (const [index, { figure }] of this.tiles.entries())
      figure.classList.toggle("enlarged", index === this.enlarged);
    this.onResize();
  }
}
