// The figures: the table of levels, the legend, and what a click found.
import { $, askJson, element } from "./common.js";

const whole = (number) => number.toLocaleString("en");
const short = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function swatch(colour) {
  const node = element("span", { className: "swatch" });
  node.style.background = colour;
  return node;
}

export function showDescription({ name, layers, provider }) {
  $("name").textContent = name;
  document.title = `${name} · cook`;
  $("native-row").hidden = !provider;
  $("shading").querySelector("[value=materials]").disabled = !layers.length;
  $("legend").replaceChildren(...layers.map((layer) => element("li", {}, swatch(layer.colour), layer.name)));
}

export function showLevels(levels, drawn) {
  $("levels").replaceChildren(...levels.map(({ tiles, bound, colour }, level) => {
    const here = drawn.filter((tile) => tile.level === level);
    const triangles = here.reduce((sum, tile) => sum + tile.mesh.head.triangles, 0);
    const cells = [[swatch(colour), level], [`${here.length} of ${whole(tiles)}`], [whole(triangles)], [short(bound)]];
    return element("tr", { className: here.length ? "" : "idle" }, ...cells.map((cell) => element("td", {}, ...cell)));
  }));
}

let latest;

/** Describe the ground at a hit, from the finest level, and the tile that is drawn there. */
export async function showProbe(hit, globe) {
  latest = hit;
  $("probe").hidden = !hit;
  if (!hit) return;
  const show = (facts) => $("probe").replaceChildren(...Object.entries({ ...facts, ...tileFacts(hit.tile) })
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  show({ Position: "…", Height: "…", Normal: "…", Material: "…" });
  $("probe").ariaBusy = true;
  const facts = await groundFacts(hit, globe);
  if (latest !== hit) return;
  show(facts);
  $("probe").ariaBusy = false;
}

async function groundFacts({ x, y }, globe) {
  try {
    const { at, height, normal, material } = await askJson(`ground?${new URLSearchParams({ x, y })}`);
    const slope = (Math.acos(Math.min(normal[1], 1)) * 180) / Math.PI;
    return {
      Position: at.map((number) => number.toFixed(globe ? 6 : 2)).join(", "),
      Height: `${height.toFixed(2)} m`,
      Normal: `${normal.map((number) => number.toFixed(3)).join(", ")} (${slope.toFixed(1)}°)`,
      Material: material ?? "none",
    };
  } catch (error) {
    return { Ground: error.message };
  }
}

function tileFacts({ name, mesh: { head } }) {
  return {
    Tile: `${name}, ${whole(head.bytes)} bytes`,
    Mesh: `${whole(head.triangles)} triangles, ${whole(head.vertices)} vertices`,
    Error: head.error === null ? "unknown" : `${short(head.error)} m, bound ${short(head.bound)} m`,
  };
}
