// Children that are strings become text, so nothing that a user wrote is ever read as HTML.
export function element(tag, properties = {}, ...children) {
  const { style = {}, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

export function button(text, onclick, key) {
  return element("button", { type: "button", onclick }, key && element("kbd", {}, key), text);
}

// `options` has pairs of a value and its text.
export function choice(name, options, value, onchange) {
  const items = options.map(([own, text]) => new Option(text, own, false, String(own) === String(value)));
  const select = element("select", { onchange: () => onchange(select.value) }, items);
  return element("label", {}, `${name} `, select);
}

export function clock(timeS, decimals = 2) {
  const roundedS = Number(timeS.toFixed(decimals));
  const seconds = (roundedS % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return `${Math.floor(roundedS / 60)}:${seconds}`;
}

export const pause = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

// `actionFor` gives what a key does, if anything. Fields keep their keys, and so does a control that Tab has reached.
export function listenToKeys(actionFor) {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    const isForControl = target.matches("button, a, summary") && [" ", "Enter"].includes(key);
    if (target.matches("input:not([type=checkbox]), select, :modal *") || isForControl || event.altKey) return;
    const action = actionFor(event.ctrlKey || event.metaKey ? `Ctrl+${key}` : key);
    if (!action) return;
    event.preventDefault();
    action(event);
  });
  // After a click, Space should play again, and not press the same button.
  document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
}

// The columns that make tiles of this shape largest in a box.
export function bestColumns(count, aspect, box) {
  const tileWidth = (columns) =>
    Math.min(box.clientWidth / columns, (box.clientHeight / Math.ceil(count / columns)) * aspect);
  return Array.from({ length: count }, (_, index) => index + 1).reduce((best, columns) =>
    tileWidth(columns) > tileWidth(best) ? columns : best,
  );
}
