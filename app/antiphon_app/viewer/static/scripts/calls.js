import { axis, byId, flagged, make, ticks } from "./dom.js";
import { linkTo } from "./link.js";
import { sum } from "./turn.js";
import { counted, minutes, ms, spelled, whole } from "./wording.js";

const CALL_LANES = new Map(Object.entries({ caller: "Caller", assistant: "Assistant", tools: "Tools", trouble: "Trouble" }));
const PX_PER_S = 8; // at least, so a long call scrolls

/** The calls that `turns` belong to, each with the sum of what its caller put up with. */
export function callsOf(turns, ends) {
  const grouped = new Map();
  for (const turn of turns) grouped.set(turn.call, grouped.get(turn.call) ?? []).get(turn.call).push(turn);
  return [...grouped].map(([id, own]) => {
    const total = (figure) => sum(own.map(figure));
    const [cutIns, deadAir, failures] = [total((turn) => turn.wasCutIn), total((turn) => turn.deadAir), total((turn) => turn.outcome === "failed")];
    const troubles = [failures && counted(failures, "failure"), cutIns && counted(cutIns, "cut-in"), deadAir && `${ms(deadAir)} of dead air`];
    return {
      id,
      call: id,
      count: own.length,
      time: own.at(-1).time,
      harm: total((turn) => turn.harm),
      wait: own.reduce((longest, turn) => Math.max(longest, turn.wasWaitedFor ? turn.wait : 0), 0),
      troubles: troubles.filter(Boolean).join(" · "),
      line: ends.get(id)?.line ?? own[0].transport,
      reason: spelled(ends.get(id)?.reason ?? ""),
    };
  });
}

export function showCall({ line, ending, length_ms, marks, exchanges, call_id }) {
  const over = line ? ` over ${line}` : "";
  const ended = ending ? `It ended because ${ending}.` : "No end is recorded.";
  byId("call-verdict").textContent = `${counted(exchanges.length, "turn")} in ${minutes(length_ms)}${over}. ${ended}`;

  const place = axis(0, 1.02 * length_ms);
  const lanes = [...CALL_LANES.keys()].filter((lane) => marks.some((mark) => mark.lane === lane));
  const width = Math.min(Math.max((PX_PER_S * length_ms) / 1000, byId("call-scroller").clientWidth), 50_000);
  const ruler = make("div.ruler", ...ticks(0, 0.97 * length_ms, Math.min(width / 70, length_ms / 1000)).map((at) => place(make("span", minutes(at)), at)));
  byId("call-lanes").style.width = `max(100%, ${Math.min((PX_PER_S * length_ms) / 1000, width)}px)`;
  byId("call-names").replaceChildren(...lanes.map((lane) => make("p", CALL_LANES.get(lane))), make("p", "Silence needed, ms"));
  byId("call-lanes").replaceChildren(...lanes.map((lane) => callLane(lane, marks, place, call_id)), silenceLane(exchanges, place), ruler);
  byId("exchanges").replaceChildren(...exchanges.map((exchange) => exchangeRow(exchange, call_id)));
}

/** The list below has the same links, so these are left out of the keyboard's path. */
function callLane(lane, marks, place, call) {
  const bars = marks.filter((mark) => mark.lane === lane).map(({ kind, start_ms, end_ms, turn, label }) => {
    const title = `Turn ${turn}: ${label}`;
    const bar = Object.assign(make("a"), { href: linkTo({ view: "", order: "", at: `${call}-${turn}` }), title, ariaLabel: title, tabIndex: -1 });
    bar.dataset.kind = kind;
    return place(bar, start_ms, end_ms);
  });
  const row = make("div.call-lane", ...bars);
  row.dataset.lane = lane;
  return row;
}

/** How the endpointer's wait moved as it learned the caller. */
function silenceLane(exchanges, place) {
  const asked = exchanges.filter(({ silence_ms }) => silence_ms !== null);
  const longest = Math.max(1, ...asked.map(({ silence_ms }) => silence_ms));
  const bars = asked.map(({ silence_ms, zero_ms }) => {
    const bar = place(make("i", make("span", whole(silence_ms))), zero_ms);
    bar.style.height = `${(62 * silence_ms) / longest}%`;
    return bar;
  });
  return make("div.call-lane.silences", ...bars);
}

function exchangeRow({ turn, zero_ms, first_audio_ms, transcript, reply, notes }, call) {
  const link = Object.assign(make("a", `Turn ${turn}`), { href: linkTo({ view: "", order: "", at: `${call}-${turn}` }) });
  return make(
    "li",
    make("div", link, make("p.soft", minutes(Math.max(zero_ms, 0)))),
    make(
      "div",
      transcript && make("p.user", make("bdi", transcript)),
      reply && make("p", make("bdi", reply)),
      ...notes.map((note) => flagged(make("p.soft", note), /^(failed|cut in)|dead air$/.test(note))),
    ),
    make("p.figures", first_audio_ms !== null && ms(first_audio_ms)),
  );
}
