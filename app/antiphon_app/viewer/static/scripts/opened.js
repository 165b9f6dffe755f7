import { showCall } from "./calls.js";
import { showDetail } from "./detail.js";
import { byId } from "./dom.js";
import { linkTo } from "./link.js";
import { Player } from "./player.js";
import { Turn, TurnDetail } from "./turn.js";
import { showWaterfall, viewOf } from "./waterfall.js";
import { dateTime, spelled } from "./wording.js";

/** The turn or the call that is chosen in the list. */
export class Opened {
  #item = null;
  #request = null;
  #fetched = { key: "" }; // the last call's detail
  #detail = null;

  constructor(source) {
    this.source = source;
    this.player = new Player(source, () => byId("zoom").querySelector("[value=whole]").click());
    byId("zoom").addEventListener("input", () => this.#showTimeline());
    for (const button of document.querySelectorAll("[data-save]")) {
      button.addEventListener("click", async () => {
        const request = { ...this.#request, turn: this.#item.number, form: button.dataset.save };
        byId("trouble").textContent = await source.save(request, this.#item.id);
      });
    }
  }

  /** `turns` are all that are known of the item's call. `version` changes when more is known of it. */
  async show(item, turns, budget, version) {
    const isTurn = item instanceof Turn;
    const key = JSON.stringify([item.call, turns.length, budget, version]);
    byId("whole-call").href = linkTo({ view: "calls", at: item.call });
    if (isTurn ? item === this.#item : item.id === this.#item?.id && key === this.#fetched.key) return;
    [this.#item, this.budget] = [item, budget];
    this.#request = { call: item.call, files: [...new Set(turns.map((turn) => turn.file))] };
    if (key !== this.#fetched.key) this.#fetched = { key, call: this.source.detail(this.#request) };
    const call = await this.#fetched.call;
    if (item.id !== this.#item?.id) return;

    const detail = isTurn ? call?.turns.find(({ number }) => number === item.number) : call;
    const about = isTurn ? [`Turn ${item.number} of ${item.call}`, dateTime(item.time), spelled(item.outcome)] : [item.call, dateTime(item.time)];
    byId("identity").textContent = about.filter(Boolean).join(" · ");
    byId("trouble").textContent = detail ? "" : "The server did not send this. Choose it again to retry.";
    byId("turn").hidden = byId("whole-call").hidden = !(detail && isTurn);
    byId("call").hidden = !detail || isTurn;
    this.#detail = detail && isTurn ? new TurnDetail(detail) : null;
    this.player.stop();
    if (!detail) [this.#item, this.#fetched] = [null, { key: "" }];
    else if (!isTurn) showCall(call.timeline);
    else showDetail(this.#detail);
    this.#showTimeline();
  }

  #showTimeline() {
    if (this.#detail?.number !== this.#item?.number || !this.#detail) return;
    const view = viewOf(this.#item, this.#detail, byId("zoom").querySelector(":checked").value);
    showWaterfall(this.#item, this.#detail, this.budget, view);
    this.player.show(this.#detail, view);
  }
}
