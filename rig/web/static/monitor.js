import { button, clock, element, listenToKeys, pause } from "../player/dom.js";
import { keepAsking } from "./live.js";
import { LiveViews } from "./live_views.js";
import { call, main } from "./server.js";

const CUE_SHOWN_S = 2;
const OVERLAYS = { figures: "Focus and LED", reference: "Calibration overlay", board: "Board coverage" };
const SETTING_NAMES = { zoom_step: "Zoom step", focus_mm: "Focus, mm (0 is automatic)", focus: "Focus" };
const shown = { figures: false, reference: false, board: false };
const [word, caption] = [element("strong"), element("span")];
const banner = element("div", { id: "banner" }, word, caption);
const alerts = element("div", { id: "alerts", role: "alert" });
const outcome = element("span", { role: "status", className: "fail" });
const [stage, extras] = [element("div", { className: "stage" }), element("span", { className: "bar" })];
let [views, layout, devices] = [null, "", []];

async function order(name, options = {}) {
  outcome.textContent = "";
  try {
    return await call("bench", { name, arguments: options });
  } catch (error) {
    outcome.textContent = error.message;
  }
}

function showDialog(...content) {
  const dialog = element("dialog", { onclose: () => dialog.remove() }, ...content);
  dialog.append(
    element(
      "p",
      {},
      button("Close", () => dialog.close()),
    ),
  );
  document.body.append(dialog);
  dialog.show();
}

function showLenses() {
  const forms = devices
    .filter(({ lens }) => Object.keys(lens).length)
    .map(({ name, lens }) => {
      const fields = Object.entries(lens).map(([key, value]) => {
        const input = element("input", { type: "number", name: key, min: 0, value: value ?? "", required: true });
        return element("label", {}, `${SETTING_NAMES[key] ?? key} `, input);
      });
      const form = element("form", { className: "bar" }, element("strong", {}, name), fields);
      form.append(element("button", {}, "Set and save"));
      form.onsubmit = (event) => {
        event.preventDefault();
        const settings = Object.fromEntries([...new FormData(form)].map(([key, text]) => [key, Number(text)]));
        order("set-lens", { source: name, settings });
      };
      return form;
    });
  const advice = "Settings are saved in the rig file. Refit the calibration after you change them.";
  showDialog(element("h2", {}, "Zoom and focus"), element("p", { className: "muted" }, advice), forms);
}

async function openLight() {
  const reply = await order("light-address");
  if (reply) open(reply.address, "light", "popup,width=420,height=420,noopener");
}

async function showPhoneCode() {
  const reply = await order("light-address", { for_phone: true });
  if (!reply) return;
  const advice = "Scan this with a phone on the same network. It gets the flashing square, and nothing else.";
  const code = element("img", { src: reply.qr, alt: reply.address });
  showDialog(element("h2", {}, "A phone as the light"), element("p", {}, advice), code);
}

function announcement({ phase, take, problem }) {
  if (problem) return ["NO RIG", problem, "stopped"];
  if (phase === "recording") {
    return take.elapsed_s < CUE_SHOWN_S
      ? ["BEGIN", take.title, "go"]
      : [clock(take.elapsed_s, 0), take.title, "rolling"];
  }
  if (["starting", "opening"].includes(phase)) return ["WAIT", "Do not begin yet.", "wait"];
  if (phase === "closing") return ["WAIT", "Keep the light clear until it has flashed.", "wait"];
  return [phase === "idle" ? "READY" : phase.toUpperCase(), "Nothing is being recorded.", "stopped"];
}

function layOut(status) {
  const names = devices.filter(({ delivery }) => ["download", "live"].includes(delivery)).map(({ name }) => name);
  const wanted = JSON.stringify([names, status.light]);
  if (wanted === layout) return;
  layout = wanted;
  views?.end();
  views = new LiveViews(names, shown);
  stage.replaceChildren(views.tiles.root);
  extras.replaceChildren(
    ...(devices.some(({ lens }) => Object.keys(lens).length) ? [button("Zoom and focus…", showLenses)] : []),
    ...(status.light === "screen" ? [button("Open the light", openLight), button("Use a phone…", showPhoneCode)] : []),
  );
}

async function show(status) {
  [word.textContent, caption.textContent, banner.className] = announcement(status);
  if (status.simulated) caption.append(" (simulated)");
  devices = status.devices ?? [];
  layOut(status);
  views.showLeds(status.checks ?? []);
  const isInTake = banner.className !== "stopped";
  const findings = isInTake ? status.alerts : (status.checks ?? []).filter(({ level }) => level !== "ok");
  const lines = findings.map(({ device, text, level }) => [level, `${device}: ${text}`]);
  if (status.failure) lines.push(["failure", status.failure]);
  if (alerts.dataset.shown !== String(lines)) {
    alerts.dataset.shown = lines;
    alerts.replaceChildren(...lines.map(([level, text]) => element("p", { className: level }, text)));
  }
  document.body.classList.toggle("in-take", isInTake);
  if (status.problem) await pause(1000);
}

const switches = Object.entries(OVERLAYS).map(([key, text]) => {
  const box = element("input", { type: "checkbox", name: key });
  box.onchange = () => {
    shown[key] = box.checked;
    views.reset();
  };
  return element("label", {}, box, ` ${text}`);
});
const findLed = button("Find the LED", () => {
  if (!shown.figures) switches[0].click();
  order("preflight");
});
main.append(banner, alerts, stage, element("footer", {}, switches, findLed, extras, outcome));
listenToKeys((key) => key === "v" && (() => views.tiles.enlargeNext()));
const onLost = () => show({ problem: "The rig's pages do not answer." });
keepAsking(
  "status",
  () => ({}),
  (text) => show(JSON.parse(text)),
  onLost,
);
