import { axis, byId, coloured, flagged, make, ticks } from "./dom.js";
import { percentile, sorted } from "./statistics.js";
import { endToEnd, totalBudget, withAllowance } from "./turn.js";
import { clockTime, ms, spelled, stageLabel, whole } from "./wording.js";

const ROW_PX = 48;
const SPARE_ROWS = 6;

/** A stacked bar for each turn. Only the rows in view exist. */
export class TurnList {
  #box = byId("list");
  #shown = { turns: [] };

  constructor(choose) {
    this.#box.addEventListener("scroll", () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(this.#box);
    this.#box.addEventListener("click", ({ target }) => {
      const row = target.closest("[role=option]");
      if (row) choose(this.#shown.turns[row.ariaPosInSet - 1]);
    });
    this.#box.addEventListener("keydown", (event) => {
      const { turns, chosen } = this.#shown;
      const page = Math.floor(this.#box.clientHeight / ROW_PX);
      const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
      if (!step) return;
      event.preventDefault();
      const index = Math.min(Math.max(turns.indexOf(chosen) + step, 0), turns.length - 1);
      this.#box.scrollTop = Math.min(Math.max(this.#box.scrollTop, (index + 1) * ROW_PX - this.#box.clientHeight), index * ROW_PX);
      choose(turns[index]);
    });
  }

  rewind() {
    this.#box.scrollTop = 0;
  }

  show(shown) {
    const { turns, budget } = shown;
    if (turns !== this.#shown.turns) {
      // Turns that arrive above must not push away what is being read.
      const top = Math.floor(this.#box.scrollTop / ROW_PX);
      const pushed = this.#box.scrollTop > 0 ? turns.indexOf(this.#shown.turns[top]) - top : 0;
      byId("rows").style.height = `${turns.length * ROW_PX}px`;
      this.#box.scrollTop += Math.max(pushed, 0) * ROW_PX;
      this.last = 1.15 * Math.max(1, totalBudget(budget), percentile(sorted(turns.map((turn) => turn.wait)), 95));
      const place = axis(0, this.last);
      const limit = totalBudget(budget);
      const clear = ticks(0, 0.95 * this.last, 4).filter((at) => Math.abs(at - limit) > 0.2 * this.last);
      byId("list-axis").replaceChildren(
        make("div.ruler", ...clear.map((at) => place(make("span", whole(at)), at)), place(make("span", `budget ${whole(limit)}`), limit)),
      );
    }
    this.#shown = shown;
    this.#draw();
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.#box.scrollTop / ROW_PX) - SPARE_ROWS);
    const count = Math.ceil(this.#box.clientHeight / ROW_PX) + 2 * SPARE_ROWS;
    const rows = this.#shown.turns.slice(first, first + count).map((turn, index) => this.#row(turn, first + index));
    byId("rows").replaceChildren(...rows);
    this.#box.setAttribute("aria-activedescendant", rows.find((row) => row.ariaSelected === "true")?.id ?? "");
  }

  #row(turn, index) {
    const { turns, chosen, budget, predicted } = this.#shown;
    const place = axis(0, this.last);
    const foreseen = predicted?.get(turn) ?? null;
    const overruns = turn.overruns.map(stageLabel).join(", ");
    const row = make(
      "div",
      make(
        "p.caption",
        make("time", clockTime(turn.time)),
        turn.transcript ? make("bdi.said", turn.transcript) : make("bdi.said.soft", `Turn ${turn.number} of ${turn.call}`),
        turn.outcome !== "completed" && flagged(make("span.tag", spelled(turn.outcome)), turn.outcome === "failed"),
        overruns && make("span.unseen", `over budget: ${overruns}`),
      ),
      make(
        "div.stack",
        make("div.segments", ...segments(turn, budget, place)),
        place(make("span.limit"), totalBudget(budget)),
        foreseen !== null && place(make("span.foreseen"), Math.min(foreseen, this.last)),
      ),
      make(
        "p.total",
        flagged(make("b", turn.wait === null ? "–" : `${turn.isEstimated ? "≈" : ""}${whole(turn.wait)}`), turn.wait > totalBudget(budget)),
        foreseen !== null && make("span.predicted", `→ ${whole(foreseen)}`),
      ),
    );
    Object.assign(row.style, { top: `${index * ROW_PX}px`, height: `${ROW_PX}px` });
    const aria = { role: "option", ariaSelected: turn === chosen, ariaPosInSet: index + 1, ariaSetSize: turns.length };
    return Object.assign(row, { id: `row-${index}` }, aria);
  }
}

/** Each stage, underlined where it runs past its line of the budget. */
function segments(turn, budget, place) {
  return withAllowance(endToEnd(turn), budget).flatMap(({ stage, start, end, allowedUntil }) => {
    const segment = Object.assign(coloured(make("i"), stage), { title: `${stageLabel(stage)} ${ms(end - start)}` });
    return [place(segment, start, end), end > allowedUntil && place(make("i.overrun"), allowedUntil, end)];
  });
}
