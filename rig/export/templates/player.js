// All views are in one video, so they cannot drift apart.
const video = document.querySelector("video");
const [back, play, forward, position, now] = ["back", "play", "forward", "position", "now"].map((id) => document.getElementById(id));
const fps = Number(video.dataset.fps);
const intervals = JSON.parse(document.getElementById("intervals").textContent);

function show(frame) {
  position.value = frame;
  const timeS = position.valueAsNumber / fps;
  const labels = intervals.filter((one) => one.start_s <= timeS + 1e-6 && timeS + 1e-6 < one.end_s).map((one) => one.label);
  now.textContent = [`frame ${position.value}`, `${timeS.toFixed(2)} s`, ...labels].join(" · ");
}

function goTo(frame) {
  video.pause();
  show(frame);
  seek();
}

// A browser may end a seek and keep the old picture, so this goes by what was painted, and tries again.
let paintedFrame = 0;
let nudge = 0.1;

function seek() {
  if (!video.paused || video.seeking || paintedFrame === position.valueAsNumber) return;
  nudge = -nudge;
  video.currentTime = (position.valueAsNumber + 0.5 + nudge) / fps; // Near the middle, a frame is safe from rounding.
}

function painted(_, { mediaTime }) {
  paintedFrame = Math.round(mediaTime * fps);
  video.requestVideoFrameCallback(painted);
  seek();
}

function follow() {
  if (!video.paused) {
    show(Math.floor(video.currentTime * fps));
    requestAnimationFrame(follow);
  }
}

const step = (frames) => goTo(position.valueAsNumber + frames);
const toggle = () => (video.paused ? video.play() : goTo(position.valueAsNumber));
back.onclick = () => step(-1);
forward.onclick = () => step(1);
play.onclick = video.onclick = toggle;
position.oninput = () => step(0);
video.onplay = () => { play.textContent = "Pause"; follow(); };
video.onpause = () => { play.textContent = "Play"; };
video.requestVideoFrameCallback(painted);
setInterval(seek, 250);
video.onended = () => show(position.max);
document.onkeydown = (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if ((!direction && event.key !== " ") || event.altKey || event.metaKey) return;
  event.preventDefault();
  if (direction) step(direction * (event.shiftKey ? fps : 1));
  else toggle();
};
show(0);
