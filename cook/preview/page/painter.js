// A Cesium primitive that draws the chosen tiles. Cesium's Globe can show neither holes, nor tiles clipped to
// their bounds, nor a new build without a flicker; its renderer can.
import { FLOATS_A_VERTEX } from "./tiles.js";

const { Buffer, BufferUsage, Cartesian2, Cartesian3, Cartesian4, Color, PixelFormat, PrimitiveType } = Cesium;
const ATTRIBUTES = { position: 0, normal: 1, place: 2 };
const SHADINGS = ["relief", "plain", "materials", "level"];

const VERTEX = `
in vec3 position, normal, place;
uniform bool u_wire;
out vec3 v_eye, v_normal, v_place;

void main() {
  v_eye = (czm_modelView * vec4(position, 1.0)).xyz;
  v_normal = czm_normal * normal;
  v_place = place;
  gl_Position = czm_projection * vec4(v_eye * (u_wire ? 0.997 : 1.0), 1.0); // Wires go in front of their faces.
}`;

const FRAGMENT = `
in vec3 v_eye, v_normal, v_place;
uniform bool u_wire, u_facets, u_showsWater;
uniform int u_shading;
uniform float u_turn;
uniform vec4 u_quarters, u_toPaint, u_toMask, u_toData;
uniform vec3 u_colour, u_waterColour;
uniform vec2 u_split, u_heights;
uniform sampler2D u_ramp, u_paint, u_mask, u_water;

vec3 albedo() {
  float stops = float(textureSize(u_ramp, 0).x);
  float share = clamp((v_place.z - u_heights.x) / (u_heights.y - u_heights.x), 0.0, 1.0);
  if (u_shading == 0) return texture(u_ramp, vec2((0.5 + share * (stops - 1.0)) / stops, 0.5)).rgb;
  if (u_shading == 1) return vec3(0.82, 0.8, 0.76);
  return u_toPaint.x == 0.0 ? u_colour : texture(u_paint, v_place.xy * u_toPaint.xy + u_toPaint.zw).rgb;
}

vec3 withWater(vec3 ground) {
  return u_showsWater ? mix(ground, u_waterColour, texture(u_water, vec2(v_place.x, 1.0 - v_place.y)).r) : ground;
}

void main() {
  vec3 facet = cross(dFdx(v_eye), dFdy(v_eye));
  if (u_quarters[int(v_place.x > u_split.x) + 2 * int(v_place.y > u_split.y)] == 0.0) discard;
  if (u_wire) {
    out_FragColor = vec4(0.05, 0.07, 0.12, 0.5);
    return;
  }
  vec3 normal = normalize(u_facets || v_normal == vec3(0.0) ? facet : v_normal);
  float sun = dot(normal, czm_lightDirectionEC);
  vec3 sky = vec3(0.33, 0.37, 0.45) * (1.0 + 0.3 * sun + 0.2 * normal.z); // Shade keeps its shape.
  vec3 light = sky + vec3(0.7, 0.65, 0.52) * max(sun, 0.0);
  vec2 inData = v_place.xy * u_toData.xy + u_toData.zw;
  if (inData.x < 0.0) inData.x += u_turn; // The data may cross the antimeridian.
  vec3 colour = light * (inData == clamp(inData, -1e-3, 1.001) ? withWater(albedo()) : vec3(0.15, 0.17, 0.21));

  vec2 inMask = v_place.xy * u_toMask.xy + u_toMask.zw;
  float weight = inMask == clamp(inMask, 0.0, 1.0) ? textureLod(u_mask, inMask, 0.0).r : 0.0;
  out_FragColor = vec4(mix(colour, vec3(1.0, 0.42, 0.1), min(40.0 * weight, 0.2) + 0.35 * weight), 1.0);
}`;

/** The ends of each triangle's sides, an inner edge once. */
function wires({ head, indices }) {
  const edges = new Map();
  for (let i = 0; i < 3 * head.triangles; i++) {
    const ends = [indices[i], indices[i % 3 === 2 ? i - 2 : i + 1]];
    edges.set(Math.min(...ends) * head.rows + Math.max(...ends), ends);
  }
  return Uint32Array.from([...edges.values()].flat());
}

export class Painter {
  /** {shading, wireframe, facets}, and the tiles to draw. */
  look;
  drawn = [];
  #uploaded = new Map(); // By mesh.
  #mask;

  constructor(context) {
    this.context = context;
    this.program = Cesium.ShaderProgram.fromCache({
      context, vertexShaderSource: VERTEX, fragmentShaderSource: FRAGMENT, attributeLocations: ATTRIBUTES,
    });
  }

  /** Take the server's description of the tileset. */
  describe(description) {
    this.description = description;
    this.ramp?.destroy();
    this.ramp = this.#texture([description.ramp.length, 1], Uint8Array.from(description.ramp.flat()));
  }

  /** Tint the ground by a target's weight, as the `step` route gives it; null clears it. */
  setMask(mask) {
    this.#mask?.texture.destroy();
    this.#mask = mask && {
      rect: mask.rect,
      texture: this.#texture([mask.side, mask.side], Uint8Array.from(atob(mask.weights), (c) => c.charCodeAt(0)),
        PixelFormat.LUMINANCE),
    };
  }

  drop(mesh) {
    for (const resource of Object.values(this.#uploaded.get(mesh) ?? {})) resource?.destroy();
    this.#uploaded.delete(mesh);
  }

  /** Called by the scene for each frame. */
  update({ commandList }) {
    for (const tile of this.drawn) {
      commandList.push(this.#command(tile, false));
      if (this.look.wireframe) commandList.push(this.#command(tile, true));
    }
  }

  isDestroyed() {
    return false;
  }

  #texture([width, height], arrayBufferView, pixelFormat = PixelFormat.RGB) {
    return new Cesium.Texture({ context: this.context, pixelFormat, flipY: false, source: { width, height, arrayBufferView } });
  }

  #vertexArray(rows, indices) {
    const common = { context: this.context, usage: BufferUsage.STATIC_DRAW };
    const vertexBuffer = Buffer.createVertexBuffer({ ...common, typedArray: rows });
    return new Cesium.VertexArray({
      context: this.context,
      indexBuffer: Buffer.createIndexBuffer({ ...common, typedArray: indices, indexDatatype: Cesium.IndexDatatype.UNSIGNED_INT }),
      attributes: Object.values(ATTRIBUTES).map((index) => ({
        index, vertexBuffer, componentsPerAttribute: 3, offsetInBytes: 12 * index, strideInBytes: 4 * FLOATS_A_VERTEX,
      })),
    });
  }

  #upload(mesh, wire) {
    if (!this.#uploaded.has(mesh)) {
      const paint = mesh.head.paint && this.#texture(mesh.head.paint, mesh.paint);
      const water = mesh.head.water && this.#texture(mesh.head.water, mesh.water, PixelFormat.LUMINANCE);
      this.#uploaded.set(mesh, { faces: this.#vertexArray(mesh.rows, mesh.indices), paint, water });
    }
    const uploaded = this.#uploaded.get(mesh);
    if (wire) uploaded.wires ??= this.#vertexArray(mesh.rows, wires(mesh));
    return uploaded;
  }

  #command(tile, wire) {
    const { faces, wires, paint, water } = this.#upload(tile.mesh, wire);
    const uniforms = { ...this.#uniforms(tile, paint, water), u_wire: wire };
    return new Cesium.DrawCommand({
      pass: Cesium.Pass.OPAQUE,
      primitiveType: wire ? PrimitiveType.LINES : PrimitiveType.TRIANGLES,
      vertexArray: wire ? wires : faces,
      shaderProgram: this.program,
      renderState: Cesium.RenderState.fromCache({
        depthTest: { enabled: true },
        blending: wire ? Cesium.BlendingState.ALPHA_BLEND : undefined,
      }),
      modelMatrix: Cesium.Matrix4.fromTranslation(tile.mesh.sphere.center),
      boundingVolume: tile.mesh.sphere,
      uniformMap: Object.fromEntries(Object.entries(uniforms).map(([name, value]) => [name, () => value])),
    });
  }

  #uniforms({ level, mesh: { head }, quarters }, paint, water) {
    const { shading, facets } = this.look;
    const { heights: [low, high], layers, levels, globe, rect } = this.description;
    const colour = Color.fromCssColorString((shading === "level" ? levels[level] : layers[0])?.colour ?? "#ccc");
    const painted = shading === "materials" && paint;
    return {
      u_shading: SHADINGS.indexOf(shading),
      u_facets: facets,
      u_quarters: Cartesian4.fromArray(quarters.map(Number)),
      u_split: Cartesian2.fromArray(head.split),
      u_heights: new Cartesian2(low, Math.max(high, low + 1)),
      u_colour: new Cartesian3(colour.red, colour.green, colour.blue),
      u_ramp: this.ramp,
      u_showsWater: Boolean(water) && (shading === "relief" || shading === "materials"),
      u_water: water ?? this.ramp,
      u_waterColour: Cartesian3.fromArray(Color.pack(Color.fromCssColorString(this.description.water), [])),
      u_paint: paint ?? this.ramp,
      u_toPaint: painted ? cornerToCorner(...head.paint) : Cartesian4.ZERO,
      u_toData: globe ? within(head.rect, rect) : Cartesian4.ZERO,
      u_turn: 360 / (rect[2] - rect[0]),
      u_mask: this.#mask?.texture ?? this.ramp,
      u_toMask: this.#mask ? within(head.rect, this.#mask.rect) : new Cartesian4(0, 0, -1, -1),
    };
  }
}

/** The scale and shift from u, v to an image with a pixel on each corner and its north row first. */
function cornerToCorner(width, height) {
  return new Cartesian4(1 - 1 / width, 1 / height - 1, 0.5 / width, 1 - 0.5 / height);
}

/** The scale and shift from a tile's u, v to those of another rectangle. */
function within([west, south, east, north], [x0, y0, x1, y1]) {
  const [width, height] = [x1 - x0, y1 - y0];
  return new Cartesian4((east - west) / width, (north - south) / height, (west - x0) / width, (south - y0) / height);
}
