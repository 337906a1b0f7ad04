// The form of the terrain's properties. It is checked as it is typed, and sends only what has been changed.
import { $ } from "./dom.js";
import { fill, row, startingValues, typedIn } from "./fields.js";
import { coalesced, post } from "./server.js";

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export class Properties {
  #saved = {}; // The values in the files, as the form shows them.
  #fields = [];
  #check = coalesced(() => this.#ask(), $("properties"));

  constructor(edits) {
    this.edits = edits;
    $("property-fields").oninput = this.#check;
    $("property-fields").onsubmit = (event) => event.preventDefault();
    $("property-fields").onkeydown = ({ key }) => key === "Enter" && this.#apply();
    $("apply-properties").onclick = () => this.#apply();
    $("revert").onclick = () => this.#revert();
  }

  /** Take a state of the server. Fields that the user has changed keep their text. */
  update({ recipe, editable }) {
    const fields = recipe?.outline?.properties ?? this.#fields;
    $("properties").disabled = !editable;
    $("property-actions").classList.toggle("unused", !editable);
    if ($("property-fault").textContent) this.#check(); // Its cause may have been elsewhere, and have gone.
    if (same(fields, this.#fields)) return;
    const changed = this.#changed;
    const layout = (list) => list.map((field) => [field.name, field.default]);
    if (!same(layout(fields), layout(this.#fields))) $("property-fields").replaceChildren(...fields.map(row));
    $("no-document").hidden = fields.some(({ name }) => name === "spacing");
    [this.#fields, this.#saved] = [fields, startingValues(fields)];
    fill($("property-fields"), { ...this.#saved, ...changed });
    this.#check();
  }

  get #changed() {
    const entries = Object.entries(typedIn($("property-fields")));
    return Object.fromEntries(entries.filter(([name, value]) => !same(value, this.#saved[name])));
  }

  async #ask() {
    const values = this.#changed;
    const isTouched = Object.keys(values).length > 0;
    const failed = (error) => ({ fault: error.message });
    const { changed, fault } = isTouched ? await post("check-properties", { values }).catch(failed) : {};
    $("property-fault").textContent = fault ?? "";
    $("apply-properties").disabled = !changed;
    $("revert").disabled = !isTouched;
  }

  async #apply() {
    if ($("apply-properties").disabled && $("properties").ariaBusy !== "true") return;
    const values = this.#changed;
    if (await this.edits.send("properties", () => ({ values }))) this.#revert(Object.keys(values));
  }

  #revert(names = Object.keys(this.#saved)) {
    fill($("property-fields"), Object.fromEntries(names.map((name) => [name, this.#saved[name]])));
    this.#check();
  }
}
