// The rows of a form, made from the server's description of its fields, and the text typed into them.
import { element } from "./dom.js";

/** Give a select these options, as [value, text]. It keeps its value if that is among them. */
export function setOptions(select, options) {
  const before = select.value;
  select.replaceChildren(...options.map(([value, text]) => element("option", { value, selected: value === before }, text)));
  return select;
}

/** The options of a field that has these choices. */
export function optionsOf(choices, { required, default: usual }) {
  const unset = required ? [] : [["", usual ? `${usual} (default)` : "not set"]];
  return [...unset, ...choices.map((choice) => [choice, choice])];
}

function inputsOf(field) {
  const { name, kind, parts, choices, required, default: usual } = field;
  const text = (properties) => element("input", { type: "text", name, autocomplete: "off", ...properties });
  if (kind === "layer") return [element("select", { name, className: "layers", required })];
  if (choices) return [setOptions(element("select", { name }), optionsOf(choices, field))];
  if (!parts.length) return [text({ placeholder: usual })];
  return parts.map((part, i) => text({ placeholder: usual[i] || part, title: part }));
}

export function row(field) {
  const unit = field.unit ? [" ", element("span", { className: "unit" }, `(${field.unit})`)] : [];
  return element("label", { className: field.parts.length > 2 ? "field wide" : "field", title: field.name },
    element("span", {}, field.label, ...unit),
    element("span", { className: "inputs" }, ...inputsOf(field)),
    element("span", { className: "help" }, field.about));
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

/** The rows of a tool or a target, with those that few need folded away. */
export function layOut(fields) {
  const inSection = (name) => fields.filter(({ section }) => section === name);
  return [
    ...[...inSection("main"), ...inSection("name")].map(row),
    ...folded("Only where…", maskRows(inSection("mask"))),
    ...folded("More options", inSection("more").map(row)),
  ];
}

/** The values that fields start with, by name. */
export const startingValues = (fields) => Object.fromEntries(fields.map(({ name, value }) => [name, value]));

const inputsByName = (form) => Map.groupBy([...form.elements].filter(({ name }) => name), ({ name }) => name);

/** A form's text by name. A field with several inputs gives a list. */
export function typedIn(form) {
  const textOf = (inputs) => (inputs.length > 1 ? inputs.map(({ value }) => value) : inputs[0].value);
  return Object.fromEntries([...inputsByName(form)].map(([name, inputs]) => [name, textOf(inputs)]));
}

/** Show values as `typedIn` gives them. A select gains an option for a value that it lacks. */
export function fill(form, values) {
  for (const [name, inputs] of inputsByName(form)) {
    if (!(name in values)) continue;
    inputs.forEach((input, i) => {
      const value = [values[name]].flat()[i];
      if (input.options && value && ![...input.options].some((option) => option.value === value)) input.add(new Option(value));
      if (input.value !== value && (value || !input.required)) input.value = value;
    });
  }
  markFilled(form);
}

/** Flag the inputs that hold something, so that a folded section can show that it does. */
export function markFilled(form) {
  for (const input of form.elements) input.toggleAttribute("data-filled", Boolean(input.value));
}
