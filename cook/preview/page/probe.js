// The card that describes the ground where the user clicked.
import { $, element } from "./dom.js";
import { short, whole } from "./panel.js";
import { requestJson } from "./server.js";

const WAITING = { Position: "…", Height: "…", Normal: "…", Material: "…" };

/** What `cook query` says of a point of the frame, from the finest level. */
async function groundFacts({ x, y }, isGlobe) {
  try {
    const { at, height, aboveSea, normal, material } = await requestJson(`ground?${new URLSearchParams({ x, y })}`);
    const slope = (Math.acos(Math.min(normal[1], 1)) * 180) / Math.PI;
    return {
      Position: at.map((number) => number.toFixed(isGlobe ? 6 : 2)).join(", "),
      Height: `${height.toFixed(2)} m`,
      ...(isGlobe && { "Above the sea": `${aboveSea.toFixed(2)} m` }),
      Normal: `${normal.map((number) => number.toFixed(3)).join(", ")} (${slope.toFixed(1)}°)`,
      Material: material ?? "none",
    };
  } catch (error) {
    return { Ground: error.message };
  }
}

function tileFacts({ name, header }) {
  return {
    Tile: `${name}, ${whole(header.bytes)} bytes`,
    Mesh: `${whole(header.triangles)} triangles, ${whole(header.vertices)} vertices`,
    Error: header.error === null ? "unknown" : `${short(Number(header.error.toFixed(6)))} m, bound ${short(header.bound)} m`,
  };
}

export class Probe {
  /** The x, y in the frame that the card is about, if it is shown. */
  at;
  #ground = WAITING;
  #tile = {};
  #query;

  /** Describe the ground at a point of the frame as it is now, or hide the card if there is no point. */
  async inspect(at, isGlobe) {
    this.at = at;
    $("probe").hidden = !at;
    if (!at) return;
    $("probe").ariaBusy = true;
    this.#show(WAITING, this.#tile);
    const query = (this.#query = groundFacts(at, isGlobe));
    const facts = await query;
    if (query !== this.#query) return;
    this.#show(facts, this.#tile);
    $("probe").ariaBusy = false;
  }

  /** Take the tile that is drawn at the point, as `Tiles.groundAt` gives it. */
  showTile(tile) {
    const facts = tile ? tileFacts(tile) : {};
    if (JSON.stringify(facts) !== JSON.stringify(this.#tile)) this.#show(this.#ground, facts);
  }

  #show(ground, tile) {
    [this.#ground, this.#tile] = [ground, tile];
    $("probe").replaceChildren(...Object.entries({ ...ground, ...tile })
      .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  }
}
