// The side panel's figures: the name, the legends and the table of levels.
import { $, chosen, element, radio } from "./dom.js";

export const whole = (number) => number.toLocaleString("en");
export const short = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function swatch(colour) {
  const node = element("span", { className: "swatch" });
  node.style.background = colour;
  return node;
}

/** A swatch of an ImageData, whose alpha may be a height and is ignored. */
function thumbnail({ width, height, data }) {
  const canvas = element("canvas", { className: "swatch", width, height });
  canvas.getContext("2d").putImageData(new ImageData(data.map((value, i) => (i % 4 === 3 ? 255 : value)), width), 0, 0);
  return canvas;
}

/** The terrain's name, kind and extent. */
export function showTitle({ scene, recipe, listed }) {
  const name = recipe?.name || scene?.name || "cook";
  $("name").textContent = name;
  document.title = `${name} · cook`;
  const sides = scene?.extent.slice(0, 2) ?? [];
  const [divisor, unit] = Math.max(...sides) >= 1e4 ? [1000, "km"] : [1, "m"];
  const lengths = sides.map((side) => (side / divisor).toLocaleString("en", { maximumSignificantDigits: 4 }));
  $("about").textContent = [recipe?.kind ?? "Tileset", ...(scene ? [`${lengths.join(" × ")} ${unit}`] : [])].join(" · ");
  Object.assign($("back"), { hidden: !listed, href: `/${location.search}` });
  $("tabs").hidden = !recipe;
}

export function showDescription({ layers, provider, ramp, heights: [low, high] }) {
  $("native-row").hidden = !provider;
  radio("shading", "materials").disabled = !layers.length;
  if (!layers.length && chosen("shading") === "materials") radio("shading", "relief").checked = true;
  $("ramp").style.background = `linear-gradient(90deg, ${ramp.map((stop) => `rgb(${stop})`)})`;
  const top = Math.max(high, low + 1);
  const metres = (height) => `${height.toLocaleString("en", { maximumFractionDigits: top - low < 20 ? 1 : 0 })} m`;
  $("ticks").replaceChildren(...[low, (low + top) / 2, top].map((height) => element("span", {}, metres(height))));
}

/** List the layers, with an ImageData of each if they have textures. */
export function showLayers(layers, images) {
  $("legend").replaceChildren(...layers.map(({ name, colour }, i) =>
    element("li", {}, images ? thumbnail(images[i]) : swatch(colour), name)));
}

/** Show the legend of the chosen shading. With CesiumTerrainProvider, disable what it ignores. */
export function showControls(usesProvider) {
  for (const fieldset of document.querySelectorAll(".own-renderer")) fieldset.disabled = usesProvider;
  $("edit").inert = usesProvider;
  $("tile-table").hidden = usesProvider;
  $("legend").hidden = usesProvider || chosen("shading") !== "materials";
  $("heights").hidden = usesProvider || chosen("shading") !== "relief";
}

export function showLevels(levels, drawn) {
  $("levels").replaceChildren(...levels.map(({ tiles, bound, colour }, level) => {
    const here = drawn.filter((tile) => tile.level === level);
    const triangles = here.reduce((sum, tile) => sum + tile.mesh.header.triangles, 0);
    const cells = [[swatch(colour), level], [`${here.length} of ${whole(tiles)}`], [whole(triangles)], [short(bound)]];
    return element("tr", { className: here.length ? "" : "idle" }, ...cells.map((cell) => element("td", {}, ...cell)));
  }));
}
