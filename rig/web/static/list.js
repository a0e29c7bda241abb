import { button, choice, clock, element } from "../player/dom.js";
import { call, main, query, showPage, table } from "./server.js";

const ROWS_AT_ONCE = 200;
const labelState = (take) => (take.raters.length > 1 ? "several raters" : take.labelled ? "labelled" : "unlabelled");
const FILTERS = {
  Group: (take) => take.group,
  Task: (take) => take.task,
  Status: (take) => take.status,
  Sync: (take) => take.sync ?? "none yet",
  Labels: labelState,
};

function row(take) {
  return [
    take.participant,
    take.group,
    element("a", { href: `take?take=${take.id}` }, take.trial),
    take.status + (take.flagged ? ", flagged" : ""),
    clock(take.seconds, 0),
    element("span", { className: take.sync }, take.sync),
    take.raters.join(", ") || (take.labelled ? "imported" : ""),
  ];
}

showPage(async () => {
  const { takes, damage } = await call("takes");
  const results = element("div");

  function show(most = ROWS_AT_ONCE) {
    const words = (query.get("Search") ?? "").toLowerCase().split(" ");
    const chosen = takes.filter(
      (take) =>
        words.every((word) => `${take.participant} ${take.trial} ${take.raters}`.toLowerCase().includes(word)) &&
        Object.entries(FILTERS).every(([name, read]) => !query.get(name) || query.get(name) === read(take)),
    );
    const count = takes.length ? `${chosen.length} of ${takes.length} takes` : "Nothing has been recorded yet.";
    const headings = ["Participant", "Group", "Trial", "Status", "Length", "Sync", "Labels"];
    results.replaceChildren(
      element("p", { className: "muted", role: "status" }, count),
      table(headings, chosen.slice(0, most).map(row)),
      element("p", {}, chosen.length > most && button("Show more", () => show(most + 5 * ROWS_AT_ONCE))),
    );
  }

  // The filters are kept in the address, so that Back returns to them.
  function filterBy(name, value) {
    query.set(name, value);
    history.replaceState(null, "", `?${query}`);
    show();
  }

  const search = element("input", { type: "search", placeholder: "P007 suturing", value: query.get("Search") ?? "" });
  search.oninput = () => filterBy("Search", search.value);
  const filters = Object.entries(FILTERS).map(([name, read]) => {
    const options = [...new Set(takes.map(read))].sort().map((value) => [value, value]);
    return choice(name, [["", "all"], ...options], query.get(name) ?? "", (value) => filterBy(name, value));
  });
  main.append(
    ...damage.map((line) => element("p", { className: "fail" }, line)),
    element("div", { className: "bar" }, element("label", {}, "Search ", search), filters),
    results,
  );
  show();
});
