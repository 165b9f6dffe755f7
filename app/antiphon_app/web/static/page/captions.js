import { byId, element } from "./dom.js";

const SPEAKERS = { user: "You", assistant: "Antiphon" };
const NEAR_END_PX = 48;

const rows = new Map();
const scroller = byId("scroller");
let follows = true; // unless the reader has scrolled back

scroller.addEventListener("scroll", () => {
  follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
});
new ResizeObserver(follow).observe(scroller);

export function followCaptions() {
  follows = true;
  follow();
}

export function clearCaptions() {
  rows.clear();
  byId("captions").replaceChildren();
  byId("welcome").hidden = false;
}

export function showCaption({ id, role, text, settled, done, trace }) {
  if (!rows.has(id)) rows.set(id, byId("captions").appendChild(element("li", role)));
  const row = rows.get(id);
  const rest = text.slice(settled.length).trimEnd();
  const words = element("p", "words", element("span", "settled", settled));
  if (rest && done) words.append(...unheard(rest));
  else if (rest) words.append(element("span", "pending", rest));
  row.replaceChildren(element("span", "speaker", SPEAKERS[role]), words);
  if (trace?.first_audio_ms) row.append(stageBar(trace));
  row.hidden = !text;
  if (text) byId("welcome").hidden = true;
  follow();
}

function unheard(rest) {
  const gap = rest.startsWith(" ") ? " " : "";
  const label = element("span", "unseen", " Not heard: ");
  return [gap, label, element("s", "unheard", rest.trimStart())];
}

function stageBar({ first_audio_ms: total, stages }) {
  const bar = element("div", "bar");
  const legend = element("ul", "legend");
  bar.ariaHidden = "true";
  for (const [stage, ms] of Object.entries(stages).filter(([, ms]) => ms >= 0.5)) {
    const part = bar.appendChild(element("i"));
    const entry = legend.appendChild(element("li", "", `${stage} `, element("b", "", `${Math.round(ms)}`)));
    entry.append(element("span", "unseen", " ms"));
    part.dataset.stage = entry.dataset.stage = stage;
    part.style.flexGrow = ms;
  }
  const sum = element("p", "", element("b", "", `${Math.round(total)} ms`), " to first audio");
  return element("div", "stages", bar, sum, legend);
}

function follow() {
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}
