import { byId, coloured, make } from "./dom.js";
import { percentile, sorted } from "./statistics.js";
import { inOrder, ms, shown, stageLabel } from "./wording.js";

const sliderForm = byId("what-if");
const sliders = new Map();
const UNCHANGED = "as recorded";

/** The position of each slider that has been moved: ms for the endpoint, and otherwise doublings. */
export const moved = new Map();

export function onWhatIf(listener) {
  sliderForm.addEventListener("reset", (event) => {
    event.preventDefault();
    moved.clear();
    showSliders();
    listener();
  });
  sliderForm.addEventListener("input", ({ target: { name: stage, valueAsNumber: value } }) => {
    if (stage !== "endpoint" && value === 0) moved.delete(stage);
    else moved.set(stage, value);
    showSliders();
    listener();
  });
}

export function offerSliders(turns) {
  const stages = new Set();
  for (const turn of turns) for (const [stage] of turn.charged) if (turn.wasWaitedFor) stages.add(stage);
  stages.delete("chunk"); // the LLM's slider moves it
  const added = [...stages].filter((stage) => !sliders.has(stage));
  for (const stage of added) {
    const input = Object.assign(make("input"), { type: "range", name: stage, ariaLabel: stageLabel(stage) });
    Object.assign(input, { min: -2, max: 2, step: 0.25, defaultValue: 0 });
    sliders.set(stage, coloured(make("label", make("span.stage", stageLabel(stage)), input, make("span.setting")), stage));
  }
  if (added.length) byId("sliders").replaceChildren(...inOrder(sliders.keys()).map((stage) => sliders.get(stage)));
  if (sliders.has("endpoint")) {
    const silences = turns.map((turn) => turn.silence ?? (turn.lines.get("endpoint") || null));
    const defaultValue = Math.round(percentile(sorted(silences), 50) / 10) * 10;
    const range = { min: 0, max: Math.max(1000, 2 * defaultValue), step: 10, defaultValue };
    Object.assign(sliders.get("endpoint").querySelector("input"), range);
  }
  showSliders();
}

export function showSliders() {
  for (const [stage, slider] of sliders) {
    const [input, value] = [slider.querySelector("input"), moved.get(stage)];
    const speed = `${shown("", Number((2 ** Math.abs(value)).toFixed(1)))}× ${value < 0 ? "faster" : "slower"}`;
    input.value = value ?? input.defaultValue;
    input.ariaValueText = slider.lastChild.textContent = !moved.has(stage) ? UNCHANGED : stage === "endpoint" ? `waits ${ms(value)}` : speed;
    slider.classList.toggle("moved", moved.has(stage));
  }
}

/** A step's time under the sliders. */
export function changedTime(stage, time) {
  if (!moved.has(stage)) return time;
  return stage === "endpoint" ? moved.get(stage) : time * 2 ** moved.get(stage);
}
