import { byId, coloured, make } from "./dom.js";
import { percentile, sorted } from "./statistics.js";
import { inOrder } from "./turn.js";
import { ms, shown, stageLabel } from "./wording.js";

const sliderForm = byId("what-if");
const sliders = new Map();
const moved = new Set();
const UNCHANGED = "as recorded";

export function onWhatIf(listener) {
  sliderForm.addEventListener("reset", () => {
    for (const stage of moved) describe(stage, UNCHANGED);
    moved.clear();
    listener(new Map());
  });
  sliderForm.addEventListener("input", ({ target: { name: stage, valueAsNumber: value } }) => {
    const isNeutral = stage !== "endpoint" && value === 0;
    moved[isNeutral ? "delete" : "add"](stage);
    const speed = `${shown("", Number((2 ** Math.abs(value)).toFixed(1)))}× ${value < 0 ? "faster" : "slower"}`;
    describe(stage, isNeutral ? UNCHANGED : stage === "endpoint" ? `waits ${ms(value)}` : speed);
    listener(currentChange());
  });
}

export function offerSliders(turns) {
  const stages = new Set();
  for (const turn of turns) for (const stage of turn.stages.keys()) stages.add(stage);
  if (stages.has("llm")) stages.delete("chunk");
  const added = inOrder(stages).filter((stage) => !sliders.has(stage));
  for (const stage of added) {
    const input = Object.assign(make("input"), { type: "range", name: stage, ariaLabel: stageLabel(stage) }, range(stage, turns));
    sliders.set(stage, coloured(make("label", make("span.stage", stageLabel(stage)), input, make("span.setting")), stage));
    describe(stage, UNCHANGED);
  }
  if (added.length) byId("sliders").replaceChildren(...inOrder(sliders.keys()).map((stage) => sliders.get(stage)));
}

/** The endpointer's wait is a length of silence. Every other slider doubles a stage's time with each unit. */
function range(stage, turns) {
  if (stage !== "endpoint") return { min: -2, max: 2, step: 0.25, defaultValue: 0 };
  const usual = percentile(sorted(turns.map((turn) => turn.endpoint.wait_ms ?? turn.stages.get(stage))), 50) ?? 0;
  const defaultValue = Math.round(usual / 10) * 10;
  return { min: 0, max: Math.max(1000, 2 * defaultValue), step: 10, defaultValue };
}

function describe(stage, words) {
  const slider = sliders.get(stage);
  slider.querySelector("input").ariaValueText = slider.lastChild.textContent = words;
  slider.classList.toggle("moved", words !== UNCHANGED);
}

function currentChange() {
  const change = new Map();
  for (const stage of moved) {
    const value = sliders.get(stage).querySelector("input").valueAsNumber;
    change.set(stage, stage === "endpoint" ? { ms: value } : { factor: 2 ** value });
  }
  // A model that is quicker to its first token is quicker to the rest.
  if (change.has("llm") && !change.has("chunk")) change.set("chunk", change.get("llm"));
  return change;
}
