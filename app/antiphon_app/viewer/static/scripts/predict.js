// A change maps a stage to {factor}, of the time it takes, or to {ms}.
import { endsOf, stepsOf, walkBack } from "./steps.js";

const baselines = new WeakMap(); // what a slider's move does not alter

const applied = (how, taken) => how.ms ?? taken * how.factor;
// Of the endpointer's steps, only the silence that it waits for can be changed.
const isAdjustable = (step) => step.stage !== "endpoint" || step.name === "silence";

/** First audio under a change. Work hidden behind a longer wait gains nothing; a stage without spans hides nothing. */
export function predictWait(turn, change) {
  const { steps, before, taken, end } = baseline(turn);
  let wait = turn.wait;
  if (steps.length) wait += endsOf(changedSteps(steps, taken, change, queueFactor(turn, change))).at(-1) - end;
  for (const [stage, how] of change) {
    if (!before.has(stage) && turn.stages.get(stage)) wait += applied(how, turn.stages.get(stage)) - turn.stages.get(stage);
  }
  return Math.max(wait, 0);
}

export function baseline(turn) {
  if (!baselines.has(turn)) {
    const steps = stepsOf(turn);
    const before = charges(steps);
    if (before.get("queue") < 1) before.delete("queue");
    const taken = new Map();
    for (const step of steps.filter(isAdjustable)) taken.set(step.stage, (taken.get(step.stage) ?? 0) + step.work);
    baselines.set(turn, { steps, before, taken, end: endsOf(steps).at(-1) });
  }
  return baselines.get(turn);
}

/** The gaps between spans also hold any stage that is not known here, so only the queue's share of them changes. */
function queueFactor(turn, change) {
  const gaps = baseline(turn).before.get("queue");
  const queued = turn.stages.get("queue") ?? 0;
  return gaps && change.has("queue") ? 1 + (applied(change.get("queue"), queued) - queued) / gaps : 1;
}

function changedSteps(steps, taken, change, gapFactor) {
  return steps.map((step) => {
    let { stage, after, work } = step;
    if (change.has(stage) && isAdjustable(step)) {
      const total = taken.get(stage);
      work = applied(change.get(stage), total) * (total ? work / total : stage === "network" ? 1 / 2 : 1);
    }
    return { after, work, queued: step.queued * gapFactor };
  });
}

function charges(steps) {
  const stages = new Map();
  for (const step of steps) stages.set(step.stage, 0).set("queue", 0);
  walkBack(steps, ({ stage, work, queued }) => {
    stages.set(stage, stages.get(stage) + work).set("queue", stages.get("queue") + queued);
  });
  return stages;
}
