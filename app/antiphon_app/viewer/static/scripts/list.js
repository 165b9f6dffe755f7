import { axis, byId, coloured, flagged, make, ticks } from "./dom.js";
import { percentile, sorted } from "./statistics.js";
import { totalBudget } from "./turn.js";
import { clockTime, counted, ms, spelled, stageLabel, whole } from "./wording.js";

const ROW_PX = 48;
const SPARE_ROWS = 6;

/** The turns, each with a stacked bar, or the calls. Only the rows in view exist. */
export class ItemList {
  #box = byId("list");
  #shown = { items: [] };
  #pressed = null;

  /** `choose(item, isOpened)`: moving by arrow keys does not open an item. */
  constructor(choose) {
    const itemAt = (target) => this.#shown.items[target.closest("[role=option]")?.ariaPosInSet - 1];
    this.#box.addEventListener("scroll", () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(this.#box);
    // A row that is redrawn between press and release gets no click, so the press is what counts.
    this.#box.addEventListener("pointerdown", ({ target, button }) => (this.#pressed = button ? null : itemAt(target)));
    this.#box.addEventListener("pointercancel", () => (this.#pressed = null));
    this.#box.addEventListener("pointerup", () => {
      if (this.#pressed) choose(this.#pressed, true);
      this.#pressed = null;
    });
    this.#box.addEventListener("click", ({ target, detail }) => !detail && itemAt(target) && choose(itemAt(target), true));
    this.#box.addEventListener("keydown", (event) => {
      const { items, chosen } = this.#shown;
      const page = Math.floor(this.#box.clientHeight / ROW_PX);
      const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
      if (event.key === "Enter") choose(chosen, true);
      if (!step) return;
      event.preventDefault();
      const item = items[Math.min(Math.max(items.indexOf(chosen) + step, 0), items.length - 1)];
      this.reveal(item);
      choose(item, false);
    });
  }

  reveal(item) {
    const index = this.#shown.items.indexOf(item);
    this.#box.scrollTop = Math.min(Math.max(this.#box.scrollTop, (index + 1) * ROW_PX - this.#box.clientHeight), index * ROW_PX);
  }

  show(shown) {
    const { items, budget, areCalls } = shown;
    if (items !== this.#shown.items) {
      // Items that arrive above must not push away what is being read.
      const top = Math.floor(this.#box.scrollTop / ROW_PX);
      const pushed = this.#box.scrollTop > 0 ? items.findIndex(({ id }) => id === this.#shown.items[top]?.id) - top : 0;
      byId("rows").style.height = `${items.length * ROW_PX}px`;
      this.#box.scrollTop += Math.max(pushed, 0) * ROW_PX;
      const limit = totalBudget(budget);
      this.last = 1.15 * Math.max(1, limit, percentile(sorted(items.map((item) => item.wait)), 95));
      const place = axis(0, this.last);
      const clear = ticks(0, 0.95 * this.last, 4).filter((at) => Math.abs(at - limit) > 0.2 * this.last);
      const marks = areCalls ? [] : [...clear.map((at) => place(make("span", whole(at)), at)), place(make("span", `budget ${whole(limit)}`), limit)];
      byId("list-axis").replaceChildren(make("div.ruler", ...marks));
    }
    this.#shown = shown;
    this.#draw();
  }

  #draw() {
    const { items, chosen, areCalls } = this.#shown;
    const first = Math.max(0, Math.floor(this.#box.scrollTop / ROW_PX) - SPARE_ROWS);
    const count = Math.ceil(this.#box.clientHeight / ROW_PX) + 2 * SPARE_ROWS;
    const rows = items.slice(first, first + count).map((item, offset) => {
      const [row, index] = [areCalls ? this.#callRow(item) : this.#turnRow(item), first + offset];
      Object.assign(row.style, { top: `${index * ROW_PX}px`, height: `${ROW_PX}px` });
      const aria = { role: "option", ariaSelected: item === chosen, ariaPosInSet: index + 1, ariaSetSize: items.length };
      return Object.assign(row, { id: `row-${index}` }, aria);
    });
    byId("rows").replaceChildren(...rows);
    this.#box.setAttribute("aria-activedescendant", rows.find((row) => row.ariaSelected === "true")?.id ?? "");
  }

  #callRow({ time, count, line, reason, troubles, wait, id }) {
    return make(
      "div",
      make("p.caption", make("time", clockTime(time)), make("bdi.said", counted(count, "turn"), troubles && make("span.over", ` · ${troubles}`))),
      make("p.troubles", [line ?? id, reason].filter(Boolean).join(" · ")),
      make("p.total", flagged(make("b", whole(wait)), wait > totalBudget(this.#shown.budget)), make("small.soft", "longest")),
    );
  }

  #turnRow(turn) {
    const { budget, predicted } = this.#shown;
    const place = axis(0, this.last);
    const foreseen = predicted?.get(turn) ?? null;
    const overruns = turn.overruns.map(stageLabel).join(", ");
    const tag = turn.wasCutIn ? "cut in" : turn.outcome === "completed" ? turn.deadAir && "dead air" : spelled(turn.outcome);
    const unsaid = turn.source === "greeting" ? "Greeting" : `Turn ${turn.number} of ${turn.call}`;
    return make(
      "div",
      make(
        "p.caption",
        make("time", clockTime(turn.time)),
        turn.transcript ? make("bdi.said", turn.transcript) : make("bdi.said.soft", unsaid),
        tag && flagged(make("span.tag", tag), ["failed", "cut in", "dead air"].includes(tag)),
        overruns && make("span.unseen", `over budget: ${overruns}`),
      ),
      make(
        "div.stack",
        make("div.segments", ...segments(turn, place)),
        place(make("span.limit"), totalBudget(budget)),
        foreseen !== null && place(make("span.foreseen"), Math.min(foreseen, this.last)),
      ),
      make(
        "p.total",
        flagged(make("b", turn.wait === null ? "–" : `${turn.isEstimated ? "≈" : ""}${whole(turn.wait)}`), turn.wait > totalBudget(budget)),
        foreseen !== null && make("span.predicted", `→ ${whole(foreseen)}`),
      ),
    );
  }
}

/** Each stage, underlined where it is over budget. */
function segments(turn, place) {
  return turn.withAllowance(turn.endToEnd).flatMap(({ stage, start, end, allowedUntil }) => {
    const segment = Object.assign(coloured(make("i"), stage), { title: `${stageLabel(stage)} ${ms(end - start)}` });
    return [place(segment, start, end), end > allowedUntil && place(make("i.overrun"), allowedUntil, end)];
  });
}
