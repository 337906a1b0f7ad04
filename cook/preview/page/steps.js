// The list of the recipe's steps, and the buttons that switch, move, copy and delete the selected one.
import { $, element } from "./dom.js";
import { reference } from "./server.js";

export class Steps {
  #steps = [];
  #editable = false;
  #listed; // What the list was last made from.

  constructor(draft, edits) {
    Object.assign(this, { draft, edits });
    draft.onSelect = () => this.#showSelection();
    for (const button of $("arrange").children) button.onclick = () => this.#arrange(button.value, () => draft.selected);
  }

  /** Take a state of the server. While the recipe cannot be read, the last list stays. */
  update({ recipe, editable }) {
    this.#steps = recipe?.outline?.steps ?? this.#steps;
    this.#editable = editable && Boolean(recipe?.outline);
    const listed = JSON.stringify([this.#steps, this.#editable]);
    if (listed !== this.#listed) $("step-list").replaceChildren(...this.#steps.map((step, i) => this.#row(step, i)));
    this.#listed = listed;
    $("no-list").hidden = this.#steps.length > 0;
    $("arrange").hidden = !editable || !this.#steps.length;
    this.#showSelection();
  }

  #row({ title, tool, enabled, from }, index) {
    const step = reference(this.#steps, index);
    const onclick = (event) => {
      event.preventDefault(); // The box shows what the recipe says.
      this.#arrange("switch", () => step);
    };
    const disabled = !this.#editable || Boolean(from);
    const remark = from ? "inherited" : title.startsWith(tool) ? "" : tool;
    return element("li", { className: enabled ? "" : "off", title: from ?? "" },
      element("input", { type: "checkbox", checked: enabled, disabled, onclick, ariaLabel: `Use step ${index + 1}` }),
      element("button", { onclick: () => this.draft.select(step) },
        element("span", { className: "unit" }, index + 1), element("span", {}, title), element("span", { className: "unit" }, remark)));
  }

  #showSelection() {
    const index = this.draft.selected?.index;
    [...$("step-list").children].forEach((row, i) => {
      if (i === index && row.ariaCurrent !== "true") row.scrollIntoView({ block: "nearest" });
      row.ariaCurrent = i === index;
    });
    const isOwn = (i) => this.#editable && Boolean(this.#steps[i]) && !this.#steps[i].from;
    const neighbours = { up: index - 1, down: index + 1 };
    for (const button of $("arrange").children) button.disabled = !isOwn(index) || !isOwn(neighbours[button.value] ?? index);
  }

  /** `step` gives the reference when the change's turn comes, by which time an earlier one may have moved it. */
  #arrange(action, step) {
    this.edits.send("arrange", () => ({ action, step: step() }), ({ state, index }) => {
      if (index === null) this.draft.clear();
      else this.draft.select(reference(state.recipe.outline.steps, index));
    });
  }
}
