// Flashes a take's code in a small patch, and reports when each edge was drawn.
const patch = document.querySelector("#patch");
const status = document.querySelector("p");
const socket = new WebSocket(new URL("socket", location.href.replace("http", "ws")));
const nextRefresh = () => new Promise(requestAnimationFrame);
let darkAgain;
let sound;

function show(isLit) {
  patch.style.opacity = Number(isLit);
}

async function play(statesMs) {
  clearTimeout(darkAgain);
  show(false);
  // A browser that has been idle takes a few refreshes to get into step.
  for (let count = 0; count < 6; count++) await nextRefresh();
  let nowMs = await nextRefresh();
  let dueMs = nowMs;
  const edgesMs = [];
  for (const stateMs of [...statesMs, 0]) {
    while (nowMs < dueMs) nowMs = await nextRefresh();
    show(edgesMs.length % 2 === 0);
    // What is drawn in one refresh reaches the screen with the next, even if that is late.
    nowMs = await nextRefresh();
    edgesMs.push(nowMs);
    dueMs += stateMs;
  }
  socket.send(JSON.stringify({ edges_ms: edgesMs }));
}

function light(durationMs) {
  clearTimeout(darkAgain);
  show(durationMs > 0);
  darkAgain = setTimeout(show, durationMs, false);
}

function beep(durationMs) {
  if (!sound || !durationMs) return;
  const tone = new OscillatorNode(sound, { frequency: 1000 });
  tone.connect(sound.destination);
  tone.start();
  tone.stop(sound.currentTime + durationMs / 1000);
}

socket.onmessage = ({ data }) => {
  const order = JSON.parse(data);
  if (order.ping) socket.send(JSON.stringify({ now_ms: performance.now(), is_showing: !document.hidden }));
  if (order.states_ms) play(order.states_ms);
  if ("light_ms" in order) light(order.light_ms);
  if ("beep_ms" in order) beep(order.beep_ms);
};
socket.onopen = () => {
  status.textContent = "Let every camera see the square. Use full brightness, and keep the screen on. Tap for sound.";
};
socket.onclose = ({ reason }) => {
  show(false);
  status.textContent = reason || "The rig has gone. Open the light again from its monitor.";
};
// Browsers allow sound only after a touch.
document.onclick = () => {
  sound ??= new AudioContext();
  navigator.wakeLock?.request();
};
