// The step at hand, new or selected: the shape drawn on the ground, and the requests that draft and apply it.
import { hideCard, showCard } from "./card.js";
import { $, chosen, radio, setError } from "./dom.js";
import { Forms } from "./forms.js";
import { coalesced, post, reference } from "./server.js";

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

export class Draft {
  /** The server's image of the shape's weight, or null. */
  weights = null;
  /** Whether to tint the shape. Once the terrain has been cooked again, only its outline is drawn. */
  filled = true;
  /** Called when any of the above, or `line`, changes. */
  onChange = () => {};
  /** Called when `selected` may have changed. */
  onSelect = () => {};

  // `mode` is the shape's, which outlasts a switch to Look. Each of `hits` is a point on the ground, with x, y in
  // the frame, `point` in space and `pixel` on screen. `step` refers to the selected step, if there is one.
  #subject = { mode: "look", hits: [], step: null };
  #followed = []; // The steps that the selection was last matched with.
  #state = {};
  #answer = {};
  #refresh = coalesced(() => this.#ask(), $("draft"));
  #edits;
  #forms;

  constructor(catalogue, edits) {
    this.#edits = edits;
    this.#forms = new Forms(catalogue, () => this.#edited(), () => this.#toolChanged());
    $("drag").onchange = () => this.#changeMode();
    $("clear").onclick = () => this.clear();
    $("apply").onclick = () => this.#apply(false);
    $("again").onclick = () => this.#apply(true);
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** The reference to the selected step, or null. */
  get selected() {
    return this.#subject.step;
  }

  /** Whether dragging draws. */
  get drawing() {
    return this.#isOpen && !$("edit").inert && $("drag").querySelector(":is([value=rect], [value=brush]):checked:enabled") !== null;
  }

  /** The points in space of a road or an outline, which may be too thin for `weights` to show. */
  get line() {
    const { mode, hits } = this.#subject;
    return mode === "brush" && this.#forms.tool?.draws && this.filled && this.#isOpen ? hits.map((hit) => hit.point) : [];
  }

  /** Take a state of the server. */
  update(state) {
    const before = this.#state;
    this.#state = state;
    const { scene, recipe } = state;
    if (state.source !== before.source && before.source) this.clear();
    if (scene && state.version !== before.version) this.filled = !before.scene;
    const layers = recipe?.outline?.layerNames ?? scene?.paintedLayers ?? [];
    this.#forms.describe(layers, recipe?.outline?.firstPaints ?? [], scene?.size);
    if (this.#steps && !this.#edits.isPending) this.#followSelected();
    const draftedFrom = ({ scene, error, recipe }) => JSON.stringify([scene?.rect, error, recipe?.exists, recipe?.outline?.layerNames]);
    if (draftedFrom(state) !== draftedFrom(before) || (this.#answer.fault && state.revision !== before.revision)) this.#refresh();
    this.#show();
  }

  /** Follow a switch to another tab. Tools is for new steps, so it drops a step that was selected in the list. */
  changeTab() {
    if (chosen("tabs") === "tools" && this.selected) this.clear();
    if (chosen("tabs") === "steps") radio("drag", "look").checked = true;
    this.#edited();
  }

  /** Show a step of the recipe, with its shape and its values. */
  async select(step) {
    const subject = (this.#subject = { mode: null, hits: [], step });
    if (chosen("tabs") === "steps" || chosen("drag") === "whole") radio("drag", "look").checked = true;
    $("draft").ariaBusy = true;
    this.onSelect();
    const form = await post("form", step).catch((error) => ({ fault: error.message }));
    if (subject !== this.#subject) return;
    if (!form.fault) this.#forms.showStep(form);
    Object.assign(subject, { mode: form.mode, fault: form.fault });
    this.#edited();
  }

  /** Drop the shape and the selection. */
  clear() {
    if (chosen("drag") === "whole") radio("drag", "look").checked = true;
    const wasSelected = this.selected;
    this.#subject = { mode: chosen("drag"), hits: [], step: null };
    if (wasSelected) this.#forms.showChosenTool();
    this.#forms.showTarget(this.#subject.mode);
    this.#edited();
  }

  /** Start a shape at a hit on the ground, if there is one. Under Steps it is the selected step's new shape. */
  begin(hit) {
    this.#startShape(chosen("drag"), hit ? [hit] : []);
  }

  /** Continue the shape. `isLast` is for the point where the drag ends. */
  extend(hit, isLast) {
    if (!hit) return;
    const { mode, hits } = this.#subject;
    if (hits.length && mode === "rect") hits[1] = hit;
    else if (!hits.length || this.#strides(hits.at(-1), hit) >= (isLast ? 0.3 : 1)) hits.push(hit);
    else return;
    this.#edited();
  }

  /** How far apart two hits are, as a multiple of the spacing that a stroke's points should have. */
  #strides(a, b) {
    const radius = parseFloat($("target").elements.radius?.value);
    if (radius > 0) return (POINTS_PER_RADIUS * distance(a.point, b.point)) / radius;
    return Math.hypot(a.pixel.x - b.pixel.x, a.pixel.y - b.pixel.y) / LINE_STEP_PIXELS;
  }

  get #steps() {
    return this.#state.recipe?.outline?.steps;
  }

  /** Whether the chosen tab shows the step's forms. */
  get #isOpen() {
    return chosen("tabs") === "tools" || (chosen("tabs") === "steps" && Boolean(this.selected));
  }

  get #hasShape() {
    const { mode, hits, step } = this.#subject;
    return Boolean(step) || hits.length > 0 || mode === "whole";
  }

  #startShape(mode, hits) {
    const step = chosen("tabs") === "steps" ? this.selected : null;
    if (mode !== this.#subject.mode) this.#forms.showTarget(mode);
    if (this.selected && !step) this.#forms.forgetName();
    this.#subject = { mode, hits, step };
    this.#edited();
  }

  /** Keep the selection on its step when the recipe changes, and drop it if the step has gone. */
  #followSelected() {
    const [before, steps, step] = [this.#followed, this.#steps, this.selected];
    this.#followed = steps;
    if (!step || steps[step.index]?.key === step.key) return;
    const isChanged = steps.length === before.length && before[step.index]?.key === step.key
      && steps[step.index].tool === before[step.index].tool;
    const moved = steps.findIndex(({ key }, i) => key === step.key && !(isChanged && before[i].key === key));
    if (moved >= 0) this.#subject.step = reference(steps, moved);
    else if (isChanged) this.select(reference(steps, step.index));
    else if (chosen("tabs") !== "tools" || (!this.#subject.hits.length && chosen("drag") !== "whole")) this.clear();
    else {
      this.#subject.step = null; // The shape stays, as that of a new step.
      this.#edited();
    }
  }

  #changeMode() {
    const mode = chosen("drag");
    const leavesWhole = mode === "look" && this.#subject.mode === "whole";
    if (leavesWhole && this.selected) this.select(this.selected);
    else if (leavesWhole) this.clear();
    else if (mode !== "look" && mode !== this.#subject.mode) this.#startShape(mode, []);
    this.#show();
  }

  /** Another tool starts a new step, on the same shape if that suits it. */
  #toolChanged() {
    const { draws, kind } = this.#forms.tool ?? {};
    const { mode, hits } = this.#subject;
    const unsuitable = draws === "line" ? ["rect", "whole"] : draws ? ["whole"] : [];
    if (unsuitable.includes(mode)) {
      radio("drag", "brush").checked = true;
      return this.#startShape("brush", []);
    }
    if (kind === "paint" && chosen("shading") === "relief") radio("shading", "materials").click();
    this.#startShape(mode, hits);
  }

  #edited() {
    this.filled = true;
    setError("edit", null);
    this.#show();
    this.#refresh();
  }

  #onKey({ key, target }) {
    if (!this.#isOpen) return;
    if (key === "Escape" && !target.matches("[type=search]")) this.clear();
    if (key === "Enter" && !target.matches("a, button, summary, [type=search]")) this.#apply(false);
  }

  #show() {
    const { drafts, scene } = this.#state;
    const [mode, draws] = [this.#isOpen ? chosen("drag") : "look", this.#forms.tool?.draws];
    const refused = Boolean(scene) && !drafts;
    const step = this.selected && this.#steps?.[this.selected.index];
    $("no-steps").hidden = !refused;
    $("tool-choice").hidden = refused || chosen("tabs") !== "tools";
    $("drafting").hidden = refused || !this.#isOpen || Boolean(this.#subject.fault);
    $("drafting").disabled = Boolean(step?.from);
    $("summary").hidden = chosen("tabs") !== "tools";
    $("redraw").hidden = chosen("tabs") !== "steps";
    $("hint").textContent = `${HINTS[(mode === "brush" && draws) || mode] ?? HINTS.look} · ${NAVIGATION_HINT}`;
    const subject = { tool: this.#forms.tool?.name, step, index: this.selected?.index, isWhole: this.#subject.mode === "whole" };
    if (this.#isOpen && this.#hasShape && subject.tool) showCard(subject, this.#answer, this.#state);
    else hideCard();
    this.onSelect();
  }

  /** What the server needs to draft the step, but for the selection. */
  #request() {
    const { mode, hits } = this.#subject;
    return { mode, points: hits.map(({ x, y }) => [x, y]), ...this.#forms.values };
  }

  async #ask() {
    const { mode, step, fault } = this.#subject;
    const canAsk = this.#isOpen && this.#hasShape && mode && this.#forms.tool;
    const failed = (error) => ({ fault: error.message });
    this.#answer = canAsk ? await post("step", { ...this.#request(), step }).catch(failed) : { fault };
    this.weights = this.#answer.mask ?? null;
    this.#show();
    this.onChange();
  }

  /** The step that is added becomes the selected one, so that applying again corrects it and does not repeat it. */
  #apply(isCopy) {
    const subject = this.#subject;
    const isInvalid = this.#answer.fault && $("draft").ariaBusy !== "true";
    if ($("draft").hidden || $("apply").hidden || !subject.mode || isInvalid) return;
    const request = this.#request();
    this.#edits.send("apply", () => ({ ...request, step: subject.step, is_copy: isCopy }), ({ state, index }) => {
      subject.step = reference(state.recipe.outline.steps, index);
    });
  }
}
