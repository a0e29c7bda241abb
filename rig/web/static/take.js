import { button, choice, element, listenToKeys } from "../player/dom.js";
import { keyHelp, PLAYER_KEYS, Player } from "../player/player.js";
import { holds } from "../player/timeline.js";
import { withSpanFrom } from "./edits.js";
import { ServerFrames } from "./frames.js";
import { HIDING_KEYS, hidingTools } from "./hiding.js";
import { LABELLING_KEYS, Labeller } from "./labelling.js";
import { askRater, call, main, query, showPage } from "./server.js";

const ALIGNED_FPS = 25;
// Watch, label, review or blind.
const mode = query.get("mode") ?? "watch";
let labeller;

async function go(changes, page = "take") {
  if (labeller && !(await labeller.saver.flush())) return;
  location.assign(`${page}?${new URLSearchParams({ ...Object.fromEntries(query), ...changes })}`);
}

async function switchTo(newMode) {
  const rater = newMode === "watch" ? "" : await askRater();
  if (rater !== null) go({ mode: newMode, rater });
}

function heading(take) {
  const title = element("h1", {}, take.title, " ", element("small", {}, take.subtitle));
  const rates = [...new Set([ALIGNED_FPS, ...take.views.map(({ fps }) => fps)])].map((fps) => [fps, `${fps} fps`]);
  const rate = choice("Step at", rates, take.fps, (fps) => go({ fps }));
  if (mode === "blind") {
    const progress = `${take.rater} · takes left: ${query.get("waiting")}`;
    return element("header", {}, title, element("span", { className: "muted" }, progress), rate);
  }
  const modes = Object.entries({ watch: "Watch", label: "Label", review: "Review" }).map(([own, text]) =>
    Object.assign(
      button(text, () => switchTo(own)),
      { ariaPressed: own === mode },
    ),
  );
  const neighbours = { PageUp: take.previous, PageDown: take.next };
  listenToKeys((key) => neighbours[key] && (() => go({ take: neighbours[key] })));
  const step = (text, id) =>
    Object.assign(
      button(text, () => go({ take: id })),
      { disabled: !id },
    );
  const editing = take.is_read_only ? element("span", { className: "muted" }, "Read-only") : modes;
  return element("header", {}, title, editing, rate, step("← Previous", take.previous), step("Next →", take.next));
}

function whatExportsUse({ reference }) {
  if (!reference) return "This take has no labels yet.";
  const state = reference.is_verified ? "verified" : reference.is_finished ? "not verified" : "not finished";
  return `Exports use the labels by ${reference.rater}: version ${reference.version}, ${state}.`;
}

function ratersLanes(player, { opinions, disagreements }) {
  const lanes = opinions.flatMap(({ rater, intervals, is_finished }) => {
    const [gestures, errors] = player.lanesOf(intervals, [is_finished ? rater : `${rater} (at work)`, ""]);
    return errors.intervals.length ? [gestures, errors] : [gestures];
  });
  const disputes = disagreements.map(([start_s, end_s]) => ({ start_s, end_s, text: "", kind: "dispute" }));
  return [...(opinions.length > 1 ? [{ name: "Raters differ", intervals: disputes }] : []), ...lanes];
}

function reviewTools(player, take) {
  const disputes = take.disagreements.map(([start_s, end_s]) => ({ start_s, end_s }));
  const status = element("span", { className: "muted", role: "status" }, `Disagreements: ${disputes.length}`);
  const nextDispute = () => {
    const next = disputes.find(({ start_s }) => player.frameAt(start_s) > player.meantFrame) ?? disputes[0];
    if (!next) return;
    player.goTo(player.frameAt(next.start_s));
    status.textContent = `Disagreement ${disputes.indexOf(next) + 1} of ${disputes.length}`;
  };
  listenToKeys((key) => key === "n" && nextDispute);
  const rows = take.opinions.map(({ rater, intervals }) => {
    const here = () => {
      const dispute = disputes.find((own) => holds(own, player.meantFrame / take.fps));
      if (dispute) labeller.change(withSpanFrom(labeller.intervals, intervals, dispute.start_s, dispute.end_s));
      else status.textContent = "The raters agree at this frame.";
    };
    const everywhere = () => labeller.change([...intervals]);
    return element("div", { className: "bar" }, button(`Follow ${rater} here`, here), button("everywhere", everywhere));
  });
  return [element("div", { className: "bar" }, button("Next disagreement", nextDispute, "n"), status), ...rows];
}

function watch(player, take) {
  const own = player.lanesOf(take.reference?.intervals ?? [], ["Gestures", "Errors"], { inCaption: true });
  const showLanes = () => player.showLanes(own);
  showLanes();
  const tools = !take.is_read_only && hidingTools(player, showLanes);
  const keys = keyHelp([...PLAYER_KEYS, ["PgUp PgDn", "The previous or next take"], ...(tools ? HIDING_KEYS : [])]);
  const about = element("span", { className: "muted" }, whatExportsUse(take));
  return element("footer", {}, tools, about, keys);
}

function edit(player, take) {
  const onFinished = () => mode === "blind" && location.assign(`queue?rater=${take.rater}`);
  labeller = new Labeller(player, mode === "review", mode === "review" ? ratersLanes(player, take) : [], onFinished);
  const isOverruled =
    mode === "label" && take.reference && take.reference.origin + take.reference.rater !== `rater${take.rater}`;
  return element(
    "aside",
    {},
    isOverruled && element("p", { className: "muted" }, `${whatExportsUse(take)} Review changes those.`),
    mode === "review" && reviewTools(player, take),
    labeller.panel,
    hidingTools(player, () => labeller.show()),
    keyHelp([...PLAYER_KEYS, ...LABELLING_KEYS, ...HIDING_KEYS]),
  );
}

showPage(async () => {
  const fps = Number(query.get("fps") ?? ALIGNED_FPS);
  const rater = query.get("rater") || null;
  const take = await call("take", { take: query.get("take") ?? "", fps, rater, is_blind: mode === "blind" });
  document.title = take.title;
  const problems = element(
    "div",
    { className: "problems" },
    take.problems.map((line) => element("p", {}, line)),
  );
  main.append(heading(take), problems);
  if (!take.views.length || !take.frames) {
    main.append(element("p", {}, "This take has no video that can be shown."));
    return;
  }
  const player = new Player(take, new ServerFrames(take));
  main.append(player.root, mode === "watch" || !rater || take.is_read_only ? watch(player, take) : edit(player, take));
});
