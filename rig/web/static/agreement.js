import { element } from "../player/dom.js";
import { call, main, showPage, table } from "./server.js";

const F1_HEADINGS = ["F1 at 10 %", "F1 at 25 %", "F1 at 50 %"];
const MEANINGS = [
  "Kappa compares the raters frame by frame: 1 is full agreement, and 0 is no better than chance.",
  "F1 counts the segments that both marked, overlapping by at least that share.",
  "Edit compares only the order of the gestures.",
];
const score = (value) => value?.toFixed(2) ?? "–";
const f1Scores = (row) => [row.f1_10, row.f1_25, row.f1_50].map(score);
const pairName = (row) => row.raters.replace(" ", " and ");

function kappa(value) {
  const meter = element("meter", { value: value ?? 0, low: 0.6, high: 0.8, optimum: 1, ariaLabel: "Kappa" });
  return element("span", {}, `${score(value)} `, meter);
}

showPage(async () => {
  const { pairs, labels, ratings, names } = await call("agreement");
  main.append(element("h1", {}, "Agreement between raters"));
  if (ratings.length) {
    const cells = (row) => [row.question, row.raters, row.takes, score(row.icc), score(row.icc_of_mean)];
    main.append(table(["Rating", "Raters", "Takes", "ICC of one rater", "ICC of their mean"], ratings.map(cells)));
  }
  if (!pairs.length) {
    main.append(element("p", {}, "No accepted take has been labelled and finished by two raters yet."));
    return;
  }
  const pairRows = pairs.map((row) => [pairName(row), row.takes, kappa(row.kappa), score(row.edit), ...f1Scores(row)]);
  main.append(
    table(["Raters", "Takes", "Kappa", "Edit", ...F1_HEADINGS], pairRows),
    element("p", { className: "muted" }, MEANINGS.join(" ")),
    element("p", {}, element("a", { href: "./?Labels=several+raters" }, "List the takes to review")),
  );
  for (const [pair, rows] of Map.groupBy(labels, pairName)) {
    const cells = (row) => [`${row.label} ${names[row.label] ?? ""}`, row.segments, kappa(row.kappa), ...f1Scores(row)];
    main.append(element("h2", {}, pair), table(["Label", "Segments", "Kappa", ...F1_HEADINGS], rows.map(cells)));
  }
});
