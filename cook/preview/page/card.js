// The card that says whether Enter adds a step or changes the selected one, and the step's text.
import { $ } from "./dom.js";

$("copy").onclick = async () => {
  await navigator.clipboard.writeText($("step").textContent);
  $("copy").textContent = "Copied";
};

/** The sentence on the card that says where a new step belongs. */
function destination({ recipe, editable, followsRecipe }) {
  if (!recipe) return "Add it to the asset's recipe, and build again.";
  const { path, exists } = recipe;
  if (editable) return `${exists ? "Adds it to" : "Creates"} ${path}`;
  const how = exists ? `Add it to ${path}` : `Save it as ${path}`;
  return followsRecipe ? how : `${how}, and serve that file`;
}

/** `step` and `index` are those of the selected step, if there is one. `text` and `fault` are the server's draft. */
export function showCard({ tool, step, index, isWhole }, { text = "", fault = "" }, state) {
  const title = step ? `Step ${index + 1}: ${step.title}` : `New step: ${tool}`;
  $("draft").hidden = $("step-text").hidden = false;
  $("subject").textContent = isWhole ? `${title}, all over` : title;
  if ($("step").textContent !== text) $("copy").textContent = "Copy";
  $("step").textContent = text;
  $("fault").textContent = fault;
  $("destination").textContent = step?.from ? `It comes from ${step.from}; change it there.` : destination(state);
  $("destination").hidden = Boolean(step) && !step.from;
  $("apply").textContent = step ? `Change step ${index + 1}` : "Add step";
  $("apply").hidden = !state.editable || Boolean(step?.from);
  $("again").hidden = $("apply").hidden || !step;
  $("copy").disabled = $("apply").disabled = $("again").disabled = Boolean(fault) || !text;
}

export function hideCard() {
  $("draft").hidden = $("step-text").hidden = true;
}
