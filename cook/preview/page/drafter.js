// Drag a shape, pick a tool and fill in its form; the server turns them into a step to copy.
import { $, askJson, chosen, element } from "./common.js";

const POINTS_A_RADIUS = 3; // A stroke keeps a point whenever it has moved this fraction of the brush.

function fillForm(form, fields) {
  form.replaceChildren(...fields.map(({ name, about, choices, required, value, default: usual }) => {
    const input = choices
      ? element("select", { name }, ...[...(required ? [] : [""]), ...choices].map((choice) =>
        element("option", { value: choice, selected: choice === value }, choice || `${usual} (default)`)))
      : element("input", { type: "text", name, value, placeholder: usual, autocomplete: "off" });
    return element("label", { title: about }, name, input);
  }));
}

const typedIn = (form) => Object.fromEntries(new FormData(form));

export class Drafter {
  #hits = [];
  #catalogue;
  #busy = false;
  #outdated = false;

  /** `showMask` takes the target's weight, or null. */
  constructor(showMask) {
    this.showMask = showMask;
    $("drag").onchange = () => this.#changeMode();
    $("search").oninput = () => this.#listTools();
    $("tools").onchange = () => this.#showTool();
    for (const form of [$("target"), $("values")]) {
      form.oninput = () => this.#draft();
      form.onsubmit = (event) => event.preventDefault();
    }
    $("copy").onclick = async () => {
      await navigator.clipboard.writeText($("step").textContent);
      $("copy").textContent = "Copied";
    };
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.begin());
  }

  get active() {
    return chosen("drag") !== "look";
  }

  /** `description` is the server's, of the tileset. */
  allow(allowed, description) {
    this.description = description;
    $("no-steps").hidden = allowed;
    for (const input of $("drag").querySelectorAll(":not([value=look])")) input.disabled = !allowed;
  }

  begin(hit) {
    this.#hits = hit ? [hit] : [];
    this.#draft();
  }

  extend(hit) {
    if (!hit) return;
    const [first] = this.#hits;
    if (first && chosen("drag") === "rect") this.#hits = [first, hit];
    else {
      const moved = first ? Cesium.Cartesian3.distance(this.#hits.at(-1).point, hit.point) : Infinity;
      if (moved < typedIn($("target")).radius / POINTS_A_RADIUS) return;
      this.#hits.push(hit);
    }
    this.#draft();
  }

  async #changeMode() {
    this.begin();
    this.#catalogue ??= await askJson("tools");
    $("drafting").hidden = !this.active;
    if (!this.active) return;
    const radius = String(Number((this.description.size / 40).toPrecision(1)));
    const fields = this.#catalogue.targets[chosen("drag")];
    fillForm($("target"), fields.map((field) => (field.name === "radius" ? { ...field, value: radius } : field)));
    this.#listTools();
  }

  /** Those that match every word, the ones named by it first. */
  #listTools() {
    const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
    const found = this.#catalogue.tools.filter(({ name, summary }) => matches(`${name} ${summary}`));
    const names = found.map(({ name }) => name).sort((a, b) => matches(b) - matches(a));
    const before = $("tools").value;
    $("tools").replaceChildren(...names.map((name) => element("option", {}, name)));
    $("tools").value = words.length ? names[0] : before || "raise";
    if ($("tools").value !== before) this.#showTool();
  }

  #showTool() {
    const tool = this.#catalogue.tools.find(({ name }) => name === $("tools").value);
    $("summary").textContent = tool?.summary ?? "No tool matches.";
    const layers = this.description.layers.map(({ name }) => name);
    const withLayers = (field) => (field.name === "layer" && layers.length ? { ...field, choices: layers } : field);
    fillForm($("values"), (tool?.fields ?? []).map(withLayers));
    this.#draft();
  }

  /** Ask for the step. One request is out at a time, and the last one has the latest of everything. */
  async #draft() {
    this.#outdated = true;
    if (this.#busy) return;
    $("draft").ariaBusy = this.#busy = true;
    while (this.#outdated) {
      this.#outdated = false;
      const answer = this.#hits.length ? await this.#ask() : {};
      $("draft").hidden = !this.#hits.length;
      $("step").textContent = answer.text ?? "";
      $("fault").textContent = answer.fault ?? "";
      $("copy").textContent = "Copy";
      this.showMask(answer.mask);
    }
    $("draft").ariaBusy = this.#busy = false;
  }

  #ask() {
    const body = JSON.stringify({
      mode: chosen("drag"),
      points: this.#hits.map(({ x, y }) => [x, y]),
      target: typedIn($("target")),
      tool: $("tools").value,
      values: typedIn($("values")),
    });
    return askJson("step", { method: "POST", body }).catch((error) => ({ fault: error.message }));
  }
}
