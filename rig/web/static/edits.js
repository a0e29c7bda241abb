// Each edit gives a new list of intervals. Idle time is simply absent; the server fills it in, and checks the rest.
import { holds, ROUNDING_S } from "../player/timeline.js";

const isGesture = (interval) => interval.tier === "gesture";
const lasts = (interval) => interval.end_s - interval.start_s > 0.001;
const isAt = (timeS, otherS) => Math.abs(timeS - otherS) <= ROUNDING_S;

// Without a label, the span becomes idle.
function painted(intervals, label, startS, endS) {
  const around = intervals.flatMap((interval) =>
    isGesture(interval)
      ? [
          { ...interval, end_s: Math.min(interval.end_s, startS) },
          { ...interval, start_s: Math.max(interval.start_s, endS) },
        ]
      : [interval],
  );
  return [...around, ...(label ? [{ tier: "gesture", label, start_s: startS, end_s: endS }] : [])].filter(lasts);
}

const edgesOf = (intervals) => intervals.flatMap(({ start_s, end_s }) => [start_s, end_s]);

// It lasts until the next boundary, so one pass from start to end segments a take.
export function withGestureFrom(intervals, label, timeS, durationS) {
  const laterS = edgesOf(intervals.filter(isGesture)).filter((edgeS) => edgeS > timeS + ROUNDING_S);
  return painted(intervals, label, timeS, Math.min(durationS, ...laterS));
}

// Gives a span the gestures that another rater gave it, and their errors that touch it.
export function withSpanFrom(intervals, others, startS, endS) {
  const touches = (interval) => interval.start_s < endS && startS < interval.end_s;
  const clipped = (interval) => ({
    ...interval,
    start_s: Math.max(interval.start_s, startS),
    end_s: Math.min(interval.end_s, endS),
  });
  const kept = painted(intervals, null, startS, endS).filter((interval) => isGesture(interval) || !touches(interval));
  const taken = others.filter(touches).map((interval) => (isGesture(interval) ? clipped(interval) : interval));
  return joinedAt(joinedAt([...kept, ...taken], startS, others), endS, others);
}

// A gesture that the other rater did not break here stays in one piece.
function joinedAt(intervals, timeS, others) {
  const before = intervals.find((interval) => isGesture(interval) && isAt(interval.end_s, timeS));
  const after = intervals.find((interval) => isGesture(interval) && isAt(interval.start_s, timeS));
  const isTheirBoundary = (edge, label) => others.some((other) => other.label === label && isAt(other[edge], timeS));
  if (!before || before.label !== after?.label) return intervals;
  if (isTheirBoundary("end_s", before.label) && isTheirBoundary("start_s", before.label)) return intervals;
  return [...intervals.filter((interval) => ![before, after].includes(interval)), { ...before, end_s: after.end_s }];
}

// A gesture's neighbour keeps touching it. Nothing becomes shorter than `leastS`, or runs over another gesture.
export function withEdgeMoved(intervals, moved, edge, timeS, leastS, durationS) {
  const fromS = moved[edge];
  const affected = isGesture(moved) ? intervals.filter(isGesture) : [moved];
  const edgesS = edgesOf(affected).filter((edgeS) => !isAt(edgeS, fromS));
  const earliestS = Math.max(-leastS, ...edgesS.filter((edgeS) => edgeS < fromS)) + leastS;
  const latestS = Math.min(durationS + leastS, ...edgesS.filter((edgeS) => edgeS > fromS)) - leastS;
  const toS = earliestS > latestS ? fromS : Math.min(Math.max(timeS, earliestS), latestS);
  const shifted = (edgeS) => (isAt(edgeS, fromS) ? toS : edgeS);
  const shift = (interval) => ({ ...interval, start_s: shifted(interval.start_s), end_s: shifted(interval.end_s) });
  return { intervals: intervals.map((interval) => (affected.includes(interval) ? shift(interval) : interval)), toS };
}

export function nearestEdge(intervals, timeS) {
  const edges = intervals.flatMap((interval) => ["start_s", "end_s"].map((edge) => ({ interval, edge })));
  const distanceS = ({ interval, edge }) => Math.abs(interval[edge] - timeS);
  return edges.toSorted((first, second) => distanceS(first) - distanceS(second))[0];
}

// A gesture's time goes back to the one before it, as if its key had never been pressed.
export function withoutGestureAt(intervals, timeS) {
  const removed = intervals.find((interval) => isGesture(interval) && holds(interval, timeS));
  if (!removed) return intervals;
  const isBefore = (interval) => isGesture(interval) && isAt(interval.end_s, removed.start_s);
  return intervals
    .filter((interval) => interval !== removed)
    .map((interval) => (isBefore(interval) ? { ...interval, end_s: removed.end_s } : interval));
}
