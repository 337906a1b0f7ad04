// The drafting panel's forms: the list of tools, the chosen tool's keys, and those of the target.
import { $, element } from "./dom.js";
import { requestJson } from "./server.js";

const TARGET_TITLES = { rect: "Rectangle", brush: "Brush" };
const TOOL_GROUPS = { height: "Heights", paint: "Paint", hole: "Holes" };
const PAIR_NAMES = /^\[(\w+), (\w+)\]/; // How the help of a pair may start: "[lowest, highest] height".
const BRUSHES_ACROSS = 40; // The terrain's diagonal, in radii of the first brush.

function fillSelect(select, choices, { required, default: usual }) {
  const before = select.value;
  select.replaceChildren(...[...(required ? [] : [""]), ...choices].map((value) =>
    element("option", { value, selected: value === before }, value || (usual ? `${usual} (default)` : "not set"))));
  return select;
}

function inputsOf(field) {
  const { name, kind, choices, value, default: placeholder } = field;
  const text = (properties) => element("input", { type: "text", name, autocomplete: "off", ...properties });
  if (kind === "layer") return [element("select", { name, className: "layers", required: field.required })];
  if (choices) return [fillSelect(element("select", { name }), choices, field)];
  if (kind !== "pair") return [text({ value, placeholder })];
  return (field.about.match(PAIR_NAMES)?.slice(1) ?? ["", ""]).map((each) => text({ placeholder: each }));
}

function row(field) {
  const unit = field.unit ? [" ", element("span", { className: "unit" }, `(${field.unit})`)] : [];
  return element("label", { className: "field", title: field.name },
    element("span", {}, field.label, ...unit),
    element("span", { className: "inputs" }, ...inputsOf(field)),
    element("span", { className: "help" }, field.about.replace(PAIR_NAMES, "The $1 and $2")));
}

function folded(title, rows) {
  return rows.length ? [element("details", {}, element("summary", {}, title), ...rows)] : [];
}

/** The mask's rows. Keys that start with one word, such as `slope` and `slope_feather`, are folded together. */
function maskRows(fields) {
  const kindOf = ({ name }) => name.split(/[._]/)[1];
  return [...new Set(fields.map(kindOf))].flatMap((kind) => {
    const rows = fields.filter((field) => kindOf(field) === kind).map(row);
    return kind === "invert" ? rows : folded(`By ${kind}`, rows);
  });
}

function layOut(fields) {
  const [main, mask, more] = ["main", "mask", "more"].map((name) => fields.filter(({ section }) => section === name));
  return [...main.map(row), ...folded("Only where…", maskRows(mask)), ...folded("More options", more.map(row))];
}

/** A form's text by key. The two inputs of a pair are joined with a comma. */
function typedIn(form) {
  const values = {};
  for (const { name, value } of form.elements) {
    if (value.trim()) values[name] = name in values ? `${values[name]}, ${value}` : value;
  }
  return values;
}

export class Forms {
  /** The chosen tool, as the server's catalogue describes it. */
  tool;
  #catalogue;
  #mode;
  #description;
  #built = new Map(); // Each form's elements, which are kept so that what was typed is too.

  /** `onChange` is called when the user changes anything. */
  constructor(onChange) {
    this.onChange = onChange;
    $("search").oninput = () => this.#listTools();
    $("tools").onchange = () => this.#show();
    $("drafting").onsubmit = (event) => event.preventDefault();
    for (const form of [$("target"), $("values")]) {
      form.oninput = ({ target }) => {
        target.toggleAttribute("data-filled", Boolean(target.value));
        onChange();
      };
    }
  }

  get values() {
    return { tool: this.tool?.name ?? "", target: typedIn($("target")), values: typedIn($("values")) };
  }

  /** Show the forms for a target's mode. */
  async open(mode) {
    this.#mode = mode;
    if (this.#catalogue) return this.#show();
    this.#catalogue = await requestJson("tools");
    this.#listTools();
  }

  /** Take the server's description of a new version of the tileset. */
  describe(description) {
    this.#description = description;
    this.#fillFromTerrain();
  }

  /** List the tools that match every word of the search, and choose one whose name does if there is one. */
  #listTools() {
    if (!this.#catalogue) return;
    const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
    const found = this.#catalogue.tools.filter(({ name, summary }) => matches(`${name} ${summary}`));
    const kinds = [...new Set([...Object.keys(TOOL_GROUPS), ...found.map(({ kind }) => kind)])];
    const groups = kinds.map((kind) => element("optgroup", { label: TOOL_GROUPS[kind] ?? kind },
      ...found.filter((tool) => tool.kind === kind).map(({ name }) => element("option", {}, name))));
    $("tools").replaceChildren(...groups.filter((group) => group.children.length));
    const best = found.find(({ name }) => matches(name)) ?? found[0];
    $("tools").value = words.length ? best?.name : (this.tool?.name ?? "raise");
    this.#show();
  }

  #show() {
    const { tools, targets } = this.#catalogue;
    const [tool, mode] = [tools.find(({ name }) => name === $("tools").value), this.#mode];
    this.tool = tool;
    $("summary").textContent = tool?.summary ?? "No tool matches.";
    this.#fill($("values"), `tool ${tool?.name}`, () => layOut(tool?.fields ?? []));
    const hasTarget = mode in TARGET_TITLES && !tool?.draws;
    this.#fill($("target"), hasTarget ? mode : "none",
      () => (hasTarget ? [element("h2", {}, TARGET_TITLES[mode]), ...layOut(targets[mode])] : []));
    this.#fillFromTerrain();
    this.onChange();
  }

  #fill(form, key, build) {
    if (!this.#built.has(key)) this.#built.set(key, build());
    form.replaceChildren(...this.#built.get(key));
  }

  /** Fill in the lists of layers, and the brush's radius until the user has typed one. */
  #fillFromTerrain() {
    if (!this.#description) return;
    const { layers, painted, size } = this.#description;
    const names = painted ? layers.map(({ name }) => name) : [];
    for (const select of $("values").querySelectorAll(".layers")) fillSelect(select, names, select);
    const radius = $("target").querySelector("[name=radius]:not([data-filled])");
    if (radius) radius.value = Number((size / BRUSHES_ACROSS).toPrecision(1));
  }
}
