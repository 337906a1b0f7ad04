// Helpers for the page's elements. Names from assets only ever reach the page as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The radio button of a group that has this value. */
export const radio = (id, value) => $(id).querySelector(`[value=${value}]`);

/** The value of the checked radio button in a group. */
export const chosen = (id) => $(id).querySelector(":checked").value;

const errors = new Map();

/** Show an error in the banner, in place of the last one of its kind. A null message removes that one. */
export function setError(kind, message) {
  if (message) errors.set(kind, message);
  else errors.delete(kind);
  $("error").textContent = [...new Set(errors.values())].join("\n\n");
  $("error").hidden = !errors.size;
}
