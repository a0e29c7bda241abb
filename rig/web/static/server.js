import { button, element } from "../player/dom.js";

export const main = document.querySelector("main");
export const query = new URLSearchParams(location.search);

export class Refusal extends Error {
  constructor(message, isConflict) {
    super(message);
    this.isConflict = isConflict;
  }
}

async function post(name, body) {
  const options = { method: "POST", body: JSON.stringify(body) };
  const reply = await fetch(`api/${name}`, options).catch(() => {
    throw new Error("The rig's pages do not answer. Start “rig web” again, or press l in the operator's window.");
  });
  if (reply.ok) return reply;
  const isJson = reply.headers.get("content-type") === "application/json";
  throw new Refusal(isJson ? (await reply.json()).problem : await reply.text(), reply.status === 409);
}

export const call = async (name, body = {}) => (await post(name, body)).json();
export const callForPictures = async (name, body) => unbundle(await (await post(name, body)).arrayBuffer());

// A line of JSON, and then JPEG pictures of the lengths that it gives.
export async function unbundle(buffer) {
  const bytes = new Uint8Array(buffer);
  let start = bytes.indexOf(10) + 1;
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start)));
  const images = header.lengths.map((length) => {
    start += length;
    return length ? createImageBitmap(new Blob([bytes.subarray(start - length, start)])) : null;
  });
  return { ...header, images: await Promise.all(images) };
}

// Runs a page, and shows why if it cannot.
export async function showPage(build) {
  try {
    await build();
  } catch (error) {
    main.replaceChildren(element("p", { className: "fail", role: "alert" }, error.message));
  }
}

export function askRater() {
  return new Promise((resolve) => {
    const input = element("input", { required: true, pattern: "[A-Za-z][A-Za-z0-9_]{0,39}", name: "rater" });
    input.value = localStorage.rater ?? "";
    const form = element(
      "form",
      { method: "dialog" },
      element("h2", {}, "Who is labelling?"),
      element("p", {}, "Use initials or a code, such as ab or rater2. Exports name the rater by it."),
      element("label", {}, "Rater ", input),
      element("button", { value: "go" }, "Go on"),
      button("Cancel", () => dialog.close()),
    );
    const dialog = element("dialog", {}, form);
    dialog.onclose = () => {
      dialog.remove();
      if (dialog.returnValue) localStorage.rater = input.value.toLowerCase();
      resolve(dialog.returnValue ? localStorage.rater : null);
    };
    document.body.append(dialog);
    dialog.showModal();
    input.select();
  });
}

export function table(headings, rows) {
  const cell = (tag) => (content) => element(tag, {}, content);
  const head = element("thead", {}, element("tr", {}, headings.map(cell("th"))));
  return element(
    "table",
    {},
    head,
    element(
      "tbody",
      {},
      rows.map((row) => element("tr", {}, row.map(cell("td")))),
    ),
  );
}
