// The drafted step: the shape drawn on the ground, the card that shows its text, and Apply and Undo.
import { $, chosen, radio, setError } from "./dom.js";
import { Forms } from "./forms.js";
import { request, requestJson } from "./server.js";

const POINTS_PER_RADIUS = 3; // Along a brush stroke.
const LINE_STEP_PIXELS = 14; // Between the points of a road or an outline.
const NAVIGATION_HINT = "right-drag to turn · scroll to zoom";
const HINTS = {
  look: "Drag to move · click to inspect",
  rect: "Drag a rectangle",
  brush: "Click or drag to brush",
  line: "Drag along its centre line",
  outline: "Drag around it",
};

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y, a.z - b.z);

/** The sentence on the card that says where the step belongs. */
function destination({ recipe, editable, locked }) {
  if (!recipe) return "Add it to the asset's recipe, and build again.";
  const { path, exists, served } = recipe;
  if (locked) return "To edit, open the address that cook serve printed.";
  if (editable) return exists ? `Apply adds it to ${path}` : `Apply creates ${path}`;
  const how = exists ? `Add it to ${path}` : `Save it as ${path}`;
  return `${how}${served ? "" : ", and serve that file"}\nWith cook serve --edit, this page can do that.`;
}

export class Draft {
  /** The server's image of the shape's weight, or null. */
  weights = null;
  /** Whether to tint the shape. Once the terrain has been cooked again, only its outline is drawn. */
  filled = true;
  /** Called when any of the above, or `line`, changes. */
  onChange = () => {};

  #state = {};
  #mode = "look"; // Of the shape, which outlasts a switch to Look.
  #hits = []; // Points on the ground: each has x, y in the frame, `point` in space and `pixel` on screen.
  #answer = {};
  #applied = false;
  #requesting = false;
  #outdated = false;
  #forms = new Forms(() => this.#formChanged());

  constructor() {
    $("drag").onchange = () => this.#changeMode();
    $("clear").onclick = () => this.clear();
    $("apply").onclick = () => this.#apply();
    $("undo").onclick = () => this.#undo();
    $("copy").onclick = async () => {
      await navigator.clipboard.writeText($("step").textContent);
      $("copy").textContent = "Copied";
    };
    document.addEventListener("keydown", (event) => this.#onKey(event));
    this.#showPanel();
  }

  /** Whether dragging draws. */
  get drawing() {
    return $("drag").querySelector(":is([value=rect], [value=brush]):checked:enabled") !== null;
  }

  /** The points in space of a road or an outline, which may be too thin for `weights` to show. */
  get line() {
    return this.#mode === "brush" && this.#forms.tool?.draws && this.filled ? this.#hits.map((hit) => hit.point) : [];
  }

  /** Take a state of the server. */
  update(state) {
    const before = this.#state;
    this.#state = state;
    if (state.source !== before.source && before.source) this.clear();
    if (state.scene && state.version !== before.version) {
      this.#forms.describe(state.scene);
      this.filled = !before.scene;
    }
    const draftedFrom = ({ scene, error, recipe }) => JSON.stringify([scene?.layers, scene?.globe, error, recipe?.exists]);
    if (draftedFrom(state) !== draftedFrom(before) || (this.#answer.fault && state.version !== before.version)) this.#refresh();
    this.#showPanel();
    this.#showCard();
  }

  clear() {
    if (this.#mode === "whole") radio("drag", "look").checked = true;
    this.#mode = chosen("drag");
    this.begin();
  }

  /** Start a new shape at a hit on the ground, if there is one. */
  begin(hit) {
    this.#hits = hit ? [hit] : [];
    this.#edited();
  }

  /** Continue the shape. `isLast` is for the point where the drag ends. */
  extend(hit, isLast) {
    if (!hit) return;
    const [first, last] = [this.#hits[0], this.#hits.at(-1)];
    if (first && this.#mode === "rect") this.#hits = [first, hit];
    else if (!first || this.#steps(last, hit) >= (isLast ? 0.3 : 1)) this.#hits.push(hit);
    else return;
    this.#edited();
  }

  /** How far apart two hits are, as a multiple of the spacing that a stroke's points should have. */
  #steps(a, b) {
    const { radius } = this.#forms.values.target;
    if (radius > 0) return (POINTS_PER_RADIUS * distance(a.point, b.point)) / radius;
    return Math.hypot(a.pixel.x - b.pixel.x, a.pixel.y - b.pixel.y) / LINE_STEP_PIXELS;
  }

  get #hasShape() {
    return this.#mode === "whole" ? Boolean(this.#state.scene && this.#forms.tool) : this.#hits.length > 0;
  }

  #changeMode() {
    const mode = chosen("drag");
    if (mode === "look" && this.#mode === "whole") this.clear();
    else if (mode !== "look" && mode !== this.#mode) {
      this.clear();
      radio("drag", mode).checked = true;
      this.#forms.open((this.#mode = mode)).catch((error) => setError("edit", error.message));
    }
    this.#showPanel();
  }

  #formChanged() {
    const { draws, kind } = this.#forms.tool ?? {};
    const unsuitable = draws === "line" ? ["rect", "whole"] : draws ? ["whole"] : [];
    if (unsuitable.includes(this.#mode)) return radio("drag", "brush").click();
    if (kind === "paint" && chosen("shading") === "relief") radio("shading", "materials").click();
    this.#edited();
  }

  #edited() {
    this.filled = true;
    this.#applied = false;
    setError("edit", null);
    this.#showPanel();
    this.#refresh();
  }

  #onKey(event) {
    const { key, target, ctrlKey, metaKey, shiftKey } = event;
    if (key === "Escape") this.clear();
    if (key === "Enter" && !target.matches("button, summary, select, [type=search]")) this.#apply();
    const isTyping = target.matches("[type=text], [type=search]");
    if (key === "z" && (ctrlKey || metaKey) && !shiftKey && !isTyping) {
      event.preventDefault(); // The browser would undo the last typing, even in a field that lacks the focus.
      $("undo").click();
    }
  }

  #showPanel() {
    const { drafts, scene, editable, recipe } = this.#state;
    const [mode, draws] = [chosen("drag"), this.#forms.tool?.draws];
    const refused = Boolean(scene) && !drafts;
    $("no-steps").hidden = !refused;
    for (const each of ["rect", "brush", "whole"]) radio("drag", each).disabled = refused;
    $("drafting").hidden = refused || (mode === "look" && !this.#hasShape);
    $("hint").textContent = `${HINTS[(mode === "brush" && draws) || mode] ?? HINTS.look} · ${NAVIGATION_HINT}`;
    $("apply").hidden = $("undo").hidden = !editable;
    $("undo").disabled = !recipe?.undo;
    $("undo").textContent = `Undo ${recipe?.undo ?? ""}`.trim();
  }

  #showCard() {
    const { text = "", fault } = this.#answer;
    $("draft").hidden = !this.#hasShape;
    if ($("step").textContent !== text) $("copy").textContent = "Copy";
    $("step").textContent = text;
    $("fault").textContent = fault ?? "";
    $("destination").textContent = this.#applied ? `Added to ${this.#state.recipe.path}` : destination(this.#state);
    $("copy").disabled = Boolean(fault) || !text;
    $("apply").disabled = $("copy").disabled || this.#applied;
  }

  #body() {
    const points = this.#mode === "whole" ? [this.#state.scene.rect.slice(0, 2)] : this.#hits.map(({ x, y }) => [x, y]);
    return JSON.stringify({ mode: this.#mode, points, ...this.#forms.values });
  }

  /** Have the server draft the step. One request is out at a time, and the last has the latest of everything. */
  async #refresh() {
    this.#outdated = true;
    if (this.#requesting) return;
    $("draft").ariaBusy = this.#requesting = true;
    while (this.#outdated) {
      this.#outdated = false;
      const failed = (error) => ({ fault: error.message });
      this.#answer = this.#hasShape ? await requestJson("step", { method: "POST", body: this.#body() }).catch(failed) : {};
      this.weights = this.#answer.mask ?? null;
      this.#showCard();
      this.onChange();
    }
    $("draft").ariaBusy = this.#requesting = false;
  }

  async #apply() {
    const isInvalid = this.#answer.fault && !this.#requesting;
    if (!this.#state.editable || !this.#hasShape || this.#applied || isInvalid) return;
    this.#applied = true; // At once, so that a double click adds one step.
    $("apply").disabled = true;
    if (!(await this.#write("apply", this.#body()))) this.#applied = false;
    this.#showCard();
  }

  async #undo() {
    if (await this.#write("undo")) this.#applied = false;
    this.#showCard();
  }

  /** Ask the server to change the recipe, and return whether it did. */
  async #write(route, body) {
    try {
      await request(route, { method: "POST", body });
      setError("edit", null);
      return true;
    } catch (error) {
      setError("edit", error.message);
      return false;
    }
  }
}
