import { showDetail } from "./detail.js";
import { byId } from "./dom.js";
import { filtered, offerFilters, onFilter } from "./filters.js";
import { TurnList } from "./list.js";
import { showAdvice, showHeadline, showSpreads, showTally } from "./overview.js";
import { Player } from "./player.js";
import { predictWait } from "./predict.js";
import { offerSliders, onWhatIf } from "./sliders.js";
import { LiveSource, SavedSource } from "./sources.js";
import { Turn } from "./turn.js";
import { showWaterfall, viewOf } from "./waterfall.js";
import { counted, whole } from "./wording.js";

const ORDERS = { newest: () => 0, slowest: (a, b) => (b.wait ?? -1) - (a.wait ?? -1) };
const checked = (group) => byId(group).querySelector(":checked").value;

class Page {
  turns = []; // newest first
  matching = [];
  chosen = null;
  followsTheTop = true; // until the reader picks a turn or looks into one
  change = new Map();
  predicted = null;
  skipped = 0;
  caveats = new Map();

  constructor(source) {
    this.source = source;
    this.list = new TurnList((turn) => this.#choose(turn));
    this.player = new Player(source, () => byId("zoom").querySelector("[value=whole]").click());
    document.body.dataset.source = source.isLive ? "live" : "saved";
    onFilter(() => this.#startOver());
    byId("order").addEventListener("input", () => this.#startOver());
    byId("zoom").addEventListener("input", () => this.#showTimeline());
    for (const name of ["click", "keydown"]) byId("turn").addEventListener(name, () => (this.followsTheTop = false));
    onWhatIf((change) => {
      this.change = change;
      this.#showForecast();
    });
  }

  receive({ records, budget, most_turns, skipped = 0, has_newer_version }, state) {
    this.budget = budget;
    const fresh = records.map((record) => new Turn(record, budget));
    if (fresh.length) {
      // A file that was saved again is sent again.
      const unique = new Map([...fresh, ...this.turns].map((turn) => [turn.key, turn]));
      this.turns = [...unique.values()].sort((a, b) => b.time - a.time);
    }
    if (this.turns.splice(most_turns).length) this.caveats.set("cap", `the newest ${whole(most_turns)} turns`);
    if ((this.skipped += skipped)) this.caveats.set("skipped", `${counted(this.skipped, "line")} skipped`);
    if (has_newer_version) this.caveats.set("version", "some turns have a newer format version: upgrade antiphon");
    this.say(state);
    if (fresh.length) {
      offerFilters(this.turns, budget);
      offerSliders(this.turns);
      this.#showMatching();
    }
    this.#reveal();
  }

  say(state) {
    const words = [state, ...this.caveats.values()].join(" · ");
    byId("source").dataset.state = state;
    if (byId("source").textContent !== words) byId("source").textContent = words; // or it is read out again
  }

  lock() {
    this.say("Locked");
    this.player.stop();
    this.#reveal("locked");
  }

  #reveal(part = this.matching.length ? "main" : this.turns.length ? "unmatched" : "empty") {
    for (const id of ["locked", "empty", "unmatched", "main"]) byId(id).hidden = id !== part;
    byId("filters").hidden = part === "locked" || part === "empty";
  }

  #startOver() {
    this.followsTheTop = true;
    this.list.rewind();
    this.#showMatching();
  }

  #showMatching() {
    this.matching = filtered(this.turns).sort(ORDERS[checked("order")]);
    this.#reveal();
    if (!this.matching.length) return this.player.stop();
    const previous = this.chosen;
    if (this.followsTheTop || !this.matching.includes(this.chosen)) {
      this.chosen = this.matching.find((turn) => turn.wait !== null) ?? this.matching[0];
    }
    showTally(this.matching);
    showSpreads(this.matching, this.budget);
    this.source.advise(this.matching, showAdvice);
    this.#showForecast();
    if (this.chosen !== previous) this.#showTurn();
  }

  #showForecast() {
    const heard = this.change.size ? this.matching.filter((turn) => turn.wait !== null) : null;
    this.predicted = heard && new Map(heard.map((turn) => [turn, predictWait(turn, this.change)]));
    showHeadline(this.matching, this.predicted);
    this.#showList();
  }

  #choose(turn) {
    this.chosen = turn;
    this.followsTheTop = false;
    this.#showList();
    this.#showTurn();
  }

  #showList() {
    this.list.show({ turns: this.matching, chosen: this.chosen, budget: this.budget, predicted: this.predicted });
  }

  #showTurn() {
    showDetail(this.chosen, this.budget);
    this.#showTimeline();
  }

  #showTimeline() {
    const view = viewOf(this.chosen, checked("zoom"));
    showWaterfall(this.chosen, this.budget, view);
    this.player.show(this.chosen, view);
  }
}

const turnSource = byId("data") ? new SavedSource(byId("data")) : new LiveSource();
turnSource.start(new Page(turnSource));
