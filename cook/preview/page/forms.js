// A step's forms: the searchable list of tools, the chosen tool's keys, and those of its target.
import { $, element } from "./dom.js";
import { fill, layOut, markFilled, optionsOf, setOptions, startingValues, typedIn } from "./fields.js";

const TARGET_TITLES = { rect: "Rectangle", brush: "Brush", polygon: "Polygon" };
const KINDS = { // The title of each kind of tool, and other words that a search finds it by.
  height: ["Sculpt", "sculpting height shape elevation"],
  paint: ["Paint", "painting texture texturing material colour color splat"],
  hole: ["Holes", "cut"],
};
const BRUSHES_ACROSS = 40; // The terrain's diagonal, in radii of the first brush.

export class Forms {
  /** The chosen tool, as the server's catalogue describes it. There is none while a search finds nothing. */
  tool;
  #catalogue;
  #mode;
  #layers = [];
  #firstPaints = [];
  #size;
  #last = new Map(); // What was last typed for each tool, and for each target.

  /** `onInput` is called when the user types, and `onTool` when they choose another tool. */
  constructor(catalogue, onInput, onTool) {
    this.#catalogue = catalogue;
    const choose = () => {
      this.showChosenTool();
      onTool();
    };
    $("tools").onchange = choose;
    $("search").oninput = () => {
      this.#listTools();
      if ($("tools").value !== (this.tool?.name ?? "")) choose();
    };
    for (const form of [$("target"), $("values")]) {
      form.onsubmit = (event) => event.preventDefault();
      form.oninput = () => {
        markFilled(form);
        this.#last.set(form.dataset.of, typedIn(form));
        onInput();
      };
    }
    this.#listTools();
    this.showChosenTool();
  }

  get values() {
    return { tool: this.tool.name, target: typedIn($("target")), values: typedIn($("values")) };
  }

  /** Take the layers that can be painted, those to offer if there are none, and the terrain's size. */
  describe(layers, firstPaints, size) {
    const isFirstSize = size && !this.#size;
    const areNew = JSON.stringify([layers, firstPaints]) !== JSON.stringify([this.#layers, this.#firstPaints]);
    [this.#layers, this.#firstPaints, this.#size] = [layers, firstPaints, size];
    if (areNew) this.#listLayers();
    if (isFirstSize && this.#mode === "brush" && !this.#last.has("target brush")) this.showTarget("brush");
  }

  /** Show the tool that is chosen in the list, with its last values. */
  showChosenTool() {
    this.#showTool($("tools").value, { ...this.#last.get(`tool ${$("tools").value}`), name: "" });
    this.#listLayers(); // Those values may name a layer that the terrain lacks.
    this.showTarget(this.#mode);
  }

  /** Show a step of the recipe, as the `form` route gives it. */
  showStep({ tool, values, mode, target }) {
    this.#showTool(tool, values);
    this.showTarget(mode, target);
  }

  /** A name belongs to one step, so the next does not inherit it. */
  forgetName() {
    fill($("values"), { name: "" });
  }

  /** Show the form of a target's mode, if the tool takes a target. */
  showTarget(mode, values = this.#last.get(`target ${mode}`)) {
    this.#mode = mode;
    const fields = mode in TARGET_TITLES && this.tool && !this.tool.draws ? this.#catalogue.targets[mode] : null;
    $("target").dataset.of = `target ${mode}`;
    $("target").replaceChildren(...(fields ? [element("h2", {}, TARGET_TITLES[mode]), ...layOut(fields)] : []));
    const radius = this.#size ? String(Number((this.#size / BRUSHES_ACROSS).toPrecision(1))) : "";
    fill($("target"), { radius, ...values });
  }

  #showTool(name, values) {
    this.tool = this.#catalogue.tools.find((tool) => tool.name === name);
    const fields = this.tool?.fields ?? [];
    $("summary").textContent = this.tool?.summary ?? "No tool matches.";
    if ($("values").dataset.of !== `tool ${name}`) $("values").replaceChildren(...layOut(fields));
    $("values").dataset.of = `tool ${name}`;
    this.#listLayers();
    fill($("values"), { ...startingValues(fields), ...values });
  }

  /** List the tools that match every word of the search, and choose one whose name does if there is one. */
  #listTools() {
    const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
    const found = this.#catalogue.tools.filter(({ name, kind, summary }) => matches(`${name} ${summary} ${KINDS[kind]}`));
    const kinds = [...new Set([...Object.keys(KINDS), ...found.map(({ kind }) => kind)])];
    const groups = kinds.map((kind) => element("optgroup", { label: KINDS[kind]?.[0] ?? kind },
      ...found.filter((tool) => tool.kind === kind).map(({ name }) => element("option", {}, name))));
    $("tools").replaceChildren(...groups.filter((group) => group.children.length));
    const names = found.map(({ name }) => name);
    const usual = [this.tool?.name, "raise", "paint"].find((name) => names.includes(name)) ?? names[0];
    $("tools").value = (words.length && names.find(matches)) || usual;
  }

  /** A list whose layer has gone chooses the last one: the first covers the ground already. */
  #listLayers() {
    for (const select of $("values").querySelectorAll(".layers")) {
      const before = select.value;
      const isFirst = select.required && !this.#layers.length;
      setOptions(select, isFirst ? this.#firstPaints.map((name) => [name, `${name} (new)`]) : optionsOf(this.#layers, select));
      if (select.required && !isFirst && select.value !== before) select.value = this.#layers.at(-1);
    }
  }
}
