import { element } from "../player/dom.js";
import { askRater, call, main, query, showPage } from "./server.js";

showPage(async () => {
  const about = "You get every accepted take in turn, without its participant, its group or anyone else's labels.";
  main.append(element("h1", {}, "Label blind"), element("p", {}, about));
  const rater = query.get("rater") ?? (await askRater());
  if (!rater) return;
  const { next, waiting, takes } = await call("queue", { rater });
  if (next) location.replace(`take?${new URLSearchParams({ take: next, mode: "blind", rater, waiting })}`);
  else main.append(element("p", { className: "pass" }, `✓ No take is waiting for ${rater}. Finished: ${takes}.`));
});
