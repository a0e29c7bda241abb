import { pause } from "../player/dom.js";

const RECONNECT_AFTER_MS = 1000;

// Asks again as soon as each answer has been dealt with, so that nothing ever queues up.
export async function keepAsking(path, question, onAnswer, onLost, signal) {
  while (!signal?.aborted) {
    const socket = new WebSocket(new URL(`live/${path}`, location.href.replace("http", "ws")));
    socket.binaryType = "arraybuffer";
    const ask = async () => {
      while (document.hidden) await pause(200);
      if (signal?.aborted) socket.close();
      else if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(question()));
    };
    socket.onopen = ask;
    socket.onmessage = ({ data }) => onAnswer(data).finally(ask);
    await new Promise((resolve) => socket.addEventListener("close", resolve));
    if (!signal?.aborted) onLost();
    await pause(RECONNECT_AFTER_MS);
  }
}
