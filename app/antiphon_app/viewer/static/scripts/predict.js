// A change maps a stage to {factor}, of the time it takes, or to {ms}.
import { stepsOf, walkBack } from "./steps.js";

const baselines = new WeakMap(); // what a slider's move does not alter

const applied = (how, taken) => how.ms ?? taken * how.factor;
// Of the endpointer's steps, only the silence that it waits for can be changed.
const isAdjustable = (step) => step.stage !== "endpoint" || step.name === "silence";

/** First audio under a change. Work hidden behind a longer wait gains nothing; a stage without spans hides nothing. */
export function predictWait(turn, change) {
  const { steps, before, taken } = baseline(turn);
  const after = charges(changedSteps(steps, taken, change));
  let wait = turn.wait;
  for (const [stage, spent] of turn.stages) {
    if (!before.has(stage) && change.has(stage)) wait += applied(change.get(stage), spent) - spent;
  }
  for (const [stage, spent] of before) wait += Math.max(after.get(stage) - spent, -(turn.stages.get(stage) ?? 0));
  return wait;
}

export function baseline(turn) {
  if (!baselines.has(turn)) {
    const steps = stepsOf(turn);
    const before = charges(steps);
    const taken = new Map([["queue", before.get("queue")]]);
    for (const step of steps.filter(isAdjustable)) taken.set(step.stage, (taken.get(step.stage) ?? 0) + step.work);
    baselines.set(turn, { steps, before, taken });
  }
  return baselines.get(turn);
}

function changedSteps(steps, taken, change) {
  const queue = taken.get("queue");
  const queueFactor = change.has("queue") && queue > 0 ? applied(change.get("queue"), queue) / queue : 1;
  const changed = steps.map((step) => {
    let { name, stage, after, work } = step;
    if (change.has(stage) && isAdjustable(step)) {
      const total = taken.get(stage);
      work = applied(change.get(stage), total) * (total ? work / total : stage === "network" ? 1 / 2 : 1);
    }
    return { name, stage, after, work, queued: step.queued * queueFactor };
  });
  if (change.has("endpoint")) {
    // Transcription starts no later than the turn is called over.
    const [pause, silence] = ["pause", "silence"].map((name) => changed.find((step) => step.name === name));
    if (pause && silence) pause.work = Math.min(pause.work, silence.work);
  }
  return changed;
}

function charges(steps) {
  const stages = new Map();
  for (const step of steps) stages.set(step.stage, 0).set("queue", 0);
  walkBack(steps, ({ stage, work, queued }) => {
    stages.set(stage, stages.get(stage) + work).set("queue", stages.get("queue") + queued);
  });
  return stages;
}
