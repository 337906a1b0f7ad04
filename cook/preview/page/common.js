// The page's elements, and the server. Names from assets only ever reach the page as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The value of the checked radio button in a group. */
export const chosen = (id) => $(id).querySelector(":checked").value;

/** Fetch from the preview's own routes. A refusal is thrown, in the server's words. */
export async function ask(route, options) {
  const response = await fetch(`/_preview/${route}`, options);
  if (!response.ok && response.status !== 304) throw new Error(await response.text());
  return response;
}

export const askJson = async (route, options) => (await ask(route, options)).json();

const problems = new Map();

/** Show a problem over the terrain, in place of the last one of its kind; a null message withdraws it. */
export function complain(kind, message) {
  if (message) problems.set(kind, message);
  else problems.delete(kind);
  $("error").textContent = [...problems.values()].join("\n\n");
  $("error").hidden = !problems.size;
}
