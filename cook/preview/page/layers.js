// The list of the recipe's layers. A name, a tint or a file is written as soon as it is changed.
import { $, element } from "./dom.js";
import { fill, setOptions, typedIn } from "./fields.js";
import { reference, requestJson } from "./server.js";

export class Layers {
  #layers = [];
  #files = [];
  #editable = false;

  constructor(edits) {
    this.edits = edits;
    $("new-layer").onsubmit = async (event) => {
      event.preventDefault();
      const values = typedIn($("new-layer"));
      if (await edits.send("layer", () => values)) $("new-layer").reset();
    };
  }

  /** Take a state of the server. */
  update({ recipe, editable }) {
    const layers = recipe?.outline?.layers ?? this.#layers;
    if (JSON.stringify([layers, editable]) === JSON.stringify([this.#layers, this.#editable])) return;
    [this.#layers, this.#editable] = [layers, editable];
    this.#show();
  }

  /** Look again for .vxlayer files. */
  async findFiles() {
    this.#files = await requestJson("layer-files").catch(() => this.#files); // The banner says why.
    this.#show();
  }

  /** Rows are kept and filled again, so that the focus stays where it is. */
  #show() {
    const list = $("layer-list");
    while (list.children.length < this.#layers.length) list.append(this.#row(list.children.length));
    while (list.children.length > this.#layers.length) list.lastChild.remove();
    const files = [["", "No .vxlayer file"], ...this.#files.map((file) => [file, file])];
    for (const select of $("layers").querySelectorAll("select")) setOptions(select, files);
    this.#layers.forEach(({ name, colour, file, from }, i) => {
      const form = list.children[i];
      fill(form, { name, tint: colour, file });
      form.title = from ? `It comes from ${from}` : "";
      for (const input of form.elements) input.disabled = !this.#editable || Boolean(from);
    });
    $("new-layer").hidden = !this.#editable;
  }

  #row(index) {
    const onchange = async ({ target: { name, value } }) => {
      const body = () => ({ layer: reference(this.#layers, index), [name]: value });
      if (!(await this.edits.send("layer", body))) this.#show();
    };
    return element("form", { className: "layer", onchange, onsubmit: (event) => event.preventDefault() },
      element("input", { type: "color", name: "tint", ariaLabel: "Tint" }),
      element("input", { type: "text", name: "name", ariaLabel: "Name", autocomplete: "off" }),
      element("select", { name: "file", ariaLabel: "File" }));
  }
}
