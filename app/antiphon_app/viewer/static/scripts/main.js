import { callsOf } from "./calls.js";
import { byId } from "./dom.js";
import { filtered, filterValues, offerFilters, onFilter, setFilters } from "./filters.js";
import { linked, setLink } from "./link.js";
import { ItemList } from "./list.js";
import { Opened } from "./opened.js";
import { showAdvice, showHeadline, showSpreads, showTally } from "./overview.js";
import { changedTime, moved, offerSliders, onWhatIf, showSliders } from "./sliders.js";
import { LiveSource, SavedSource } from "./sources.js";
import { Turn } from "./turn.js";
import { counted, whole } from "./wording.js";

const CHOICES = { view: "turns", order: "newest", zoom: "wait" }; // and what each is unless the link says
const SLIDER = "if."; // begins a slider's name in the link
const checked = (group) => byId(group).querySelector(":checked").value;
const check = (group, value) => [...byId(group).querySelectorAll("input")].forEach((input) => input.value === value && (input.checked = true));
const slowestFirst = (a, b) => (b.wait ?? -1) - (a.wait ?? -1);

class Page {
  turns = []; // newest first
  ends = new Map();
  matching = [];
  items = []; // those turns, or their calls
  chosen = null;
  wanted = ""; // the id of the item that the reader chose; until then the page follows the top of the list
  predicted = null;
  skipped = 0;
  caveats = new Map();

  constructor(source) {
    this.source = source;
    this.opened = new Opened(source);
    this.list = new ItemList((item, isOpened) => this.#choose(item, isOpened));
    document.body.dataset.source = source.isLive ? "live" : "saved";
    onFilter(() => this.#startOver(true));
    byId("view").addEventListener("input", () => {
      check("order", checked("view") === "calls" ? "worst" : "newest");
      this.#startOver(false);
    });
    byId("order").addEventListener("input", () => this.#startOver(false));
    for (const name of ["click", "keydown", "input"]) {
      byId("detail").addEventListener(name, () => {
        this.wanted = this.chosen.id;
        this.#keepLink();
      });
    }
    onWhatIf(() => this.#showForecast());
    addEventListener("hashchange", () => {
      this.#followLink();
      this.#showMatching(true);
      this.list.reveal(this.chosen);
    });
    this.#followLink();
  }

  receive({ rows, ends, budget, most_turns, has_more, skipped = 0, has_newer_version }, state) {
    const isFirst = !this.turns.length;
    this.budget = budget;
    for (const [call, reason, line] of ends) this.ends.set(call, { reason, line });
    if (rows.length) {
      // A file that was saved again is sent again.
      const all = [...this.turns, ...rows.map((row) => new Turn(row))];
      this.turns = [...new Map(all.map((turn) => [`${turn.id} ${turn.time} ${turn.wait}`, turn])).values()].sort((a, b) => b.time - a.time);
    }
    if (this.turns.splice(most_turns).length || has_more) this.caveats.set("cap", `the newest ${whole(most_turns)} turns`);
    if ((this.skipped += skipped)) this.caveats.set("skipped", `${counted(this.skipped, "line")} skipped`);
    if (has_newer_version) this.caveats.set("version", "some turns have a newer format version: upgrade antiphon");
    if (rows.length) {
      offerFilters(this.turns, budget);
      offerSliders(this.turns);
    }
    if (rows.length || ends.length) this.#showMatching(isFirst);
    if (isFirst && this.wanted === this.chosen?.id) this.#choose(this.chosen, true);
    if (isFirst && this.chosen) this.list.reveal(this.chosen);
    this.say(state);
    this.#reveal();
  }

  /** The server's budget has changed, so every turn must be sent again. */
  forget() {
    [this.turns, this.skipped] = [[], 0];
  }

  say(state = byId("source").dataset.state) {
    const words = [state, ...this.caveats.values()].join(" · ");
    byId("source").dataset.state = state;
    if (byId("source").textContent !== words) byId("source").textContent = words; // or it is read out again
  }

  lock() {
    this.say("Locked");
    this.opened.player.stop();
    this.#reveal("locked");
  }

  #reveal(part = this.matching.length ? "main" : this.turns.length ? "unmatched" : "empty") {
    for (const id of ["locked", "empty", "unmatched", "main"]) byId(id).hidden = id !== part;
    byId("filters").hidden = part === "locked" || part === "empty";
  }

  #followLink() {
    const link = linked();
    for (const [group, usual] of Object.entries(CHOICES)) check(group, link.get(group) ?? usual);
    setFilters(link);
    moved.clear();
    for (const [name, value] of link) if (name.startsWith(SLIDER) && isFinite(value)) moved.set(name.slice(SLIDER.length), Number(value));
    showSliders();
    this.wanted = link.get("at") ?? "";
  }

  #keepLink() {
    const choices = Object.entries(CHOICES).map(([group, usual]) => [group, checked(group) === usual ? "" : checked(group)]);
    const sliders = [...moved].map(([stage, value]) => [SLIDER + stage, value]);
    setLink({ ...Object.fromEntries([...choices, ...sliders]), ...filterValues(), at: this.wanted });
  }

  #startOver(areOtherTurns) {
    this.wanted = "";
    byId("list").scrollTop = 0;
    this.#showMatching(areOtherTurns);
  }

  #showMatching(areOtherTurns) {
    const areCalls = checked("view") === "calls";
    this.matching = filtered(this.turns);
    this.items = areCalls ? callsOf(this.matching, this.ends) : [...this.matching];
    if (checked("order") === "worst") this.items.sort((a, b) => (areCalls && b.harm - a.harm) || slowestFirst(a, b));
    byId("turns-title").textContent = areCalls ? "Calls" : "Turns";
    byId("worst").textContent = areCalls ? "Worst" : "Slowest";
    this.#keepLink();
    this.#reveal();
    if (!this.matching.length) return this.opened.player.stop();
    const wanted = this.items.find((item) => item.id === this.wanted);
    if (this.wanted && !wanted) this.caveats.set("link", `${this.wanted} is not among these`);
    else this.caveats.delete("link");
    this.say();
    this.chosen = wanted ?? this.items.find((item) => item.wait !== null) ?? this.items[0];
    showTally(this.matching);
    showSpreads(this.matching, this.budget);
    this.source.advise(this.matching, showAdvice, areOtherTurns);
    this.#showForecast();
  }

  #showForecast() {
    const heard = moved.size ? this.matching.filter((turn) => turn.wasWaitedFor) : null;
    const isWaiting = heard?.some((turn) => !turn.steps);
    if (isWaiting) this.source.wantSteps();
    this.predicted = heard && !isWaiting ? new Map(heard.map((turn) => [turn, turn.waitWith(changedTime)])) : null;
    showHeadline(this.matching, this.predicted);
    if (isWaiting) byId("forecast").textContent = "Fetching the turns' spans.";
    byId("undo").hidden = !moved.size;
    this.#showChosen();
  }

  async #choose(item, isOpened) {
    this.chosen = this.items.find(({ id }) => id === item.id) ?? item;
    this.wanted = item.id;
    if (this.caveats.delete("link")) this.say();
    await this.#showChosen();
    // On a narrow screen the detail is below the list.
    if (isOpened && byId("detail").getBoundingClientRect().top > 0.6 * innerHeight) byId("detail").scrollIntoView();
  }

  #showChosen() {
    const { items, chosen, budget, predicted } = this;
    this.#keepLink();
    this.list.show({ items, chosen, budget, predicted, areCalls: checked("view") === "calls" });
    return this.opened.show(chosen, this.turns.filter((turn) => turn.call === chosen.call), budget, this.ends.has(chosen.call));
  }
}

const turnSource = byId("data") ? new SavedSource(byId("data")) : new LiveSource();
turnSource.start(new Page(turnSource));
