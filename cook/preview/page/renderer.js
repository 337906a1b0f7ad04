// A Cesium primitive that draws the selected tiles. Cesium's Globe can show neither holes, nor tiles clipped to
// their bounds, nor a new build without a flicker.
import { FLOATS_PER_VERTEX } from "./mesh.js";
import { SHADINGS, VERTEX_SHADER, fragmentShader } from "./shaders.js";

const { Buffer, BufferUsage, Cartesian2, Cartesian3, Cartesian4, Color, PixelFormat, PrimitiveType } = Cesium;
const ATTRIBUTES = { position: 0, normal: 1, surface: 2 };
const NOWHERE = new Cartesian4(0, 0, -1, -1); // Maps every u, v outside an image.
const REPEATING = new Cesium.Sampler({
  wrapS: Cesium.TextureWrap.REPEAT,
  wrapT: Cesium.TextureWrap.REPEAT,
  minificationFilter: Cesium.TextureMinificationFilter.LINEAR_MIPMAP_LINEAR,
  maximumAnisotropy: 4,
});

export class Renderer {
  /** {shading, wireframe, facets, fill}. `fill` is whether to tint the drafted shape, or only outline it. */
  style;
  /** The tiles to draw. */
  drawn = [];
  #uploaded = new Map(); // GPU resources, by mesh.
  #shape;
  #textured; // {program, layers, textures}, if the layers' textures have arrived.

  constructor(context) {
    this.context = context;
    this.program = this.#program(null);
  }

  /** Take the server's description of the tileset. */
  describe(description) {
    this.description = description;
    this.ramp?.destroy();
    this.ramp = this.#texture([description.ramp.length, 1], Uint8Array.from(description.ramp.flat()), PixelFormat.RGB);
  }

  /** Take an ImageData for each of the description's layers, or null if they have no textures. */
  setLayerImages(images) {
    for (const resource of this.#textured ? [this.#textured.program, ...this.#textured.textures] : []) resource.destroy();
    const { layers } = this.description;
    this.#textured = images && {
      layers,
      program: this.#program(layers),
      textures: images.map(({ width, height, data }) => {
        const texture = this.#texture([width, height], new Uint8Array(data.buffer), PixelFormat.RGBA, REPEATING);
        texture.generateMipmap();
        return texture;
      }),
    };
  }

  /** Take the image of the drafted shape's weight, as the `step` route gives it, or null. */
  setShape(image) {
    if (image === this.#shape?.image) return;
    this.#shape?.texture.destroy();
    const bytes = image && Uint8Array.from(atob(image.weights), (character) => character.charCodeAt(0));
    this.#shape = image && { image, texture: this.#texture([image.side, image.side], bytes, PixelFormat.LUMINANCE) };
  }

  /** Free what was uploaded for a mesh. */
  drop(mesh) {
    for (const resource of Object.values(this.#uploaded.get(mesh) ?? {})) resource?.destroy();
    this.#uploaded.delete(mesh);
  }

  /** Called by the scene for each frame. */
  update({ commandList }) {
    for (const tile of this.drawn) {
      commandList.push(this.#command(tile, false));
      if (this.style.wireframe) commandList.push(this.#command(tile, true));
    }
  }

  isDestroyed() {
    return false;
  }

  #program(layers) {
    const sources = { vertexShaderSource: VERTEX_SHADER, fragmentShaderSource: fragmentShader(layers) };
    return Cesium.ShaderProgram.fromCache({ context: this.context, ...sources, attributeLocations: ATTRIBUTES });
  }

  #texture([width, height], arrayBufferView, pixelFormat, sampler) {
    const source = { width, height, arrayBufferView };
    return new Cesium.Texture({ context: this.context, pixelFormat, sampler, flipY: false, source });
  }

  #vertexArray(vertices, indices) {
    const common = { context: this.context, usage: BufferUsage.STATIC_DRAW };
    const vertexBuffer = Buffer.createVertexBuffer({ ...common, typedArray: vertices });
    return new Cesium.VertexArray({
      context: this.context,
      indexBuffer: Buffer.createIndexBuffer({ ...common, typedArray: indices, indexDatatype: Cesium.IndexDatatype.UNSIGNED_INT }),
      attributes: Object.values(ATTRIBUTES).map((index) => ({
        index, vertexBuffer, componentsPerAttribute: 3, offsetInBytes: 12 * index, strideInBytes: 4 * FLOATS_PER_VERTEX,
      })),
    });
  }

  #upload(mesh, wire) {
    if (!this.#uploaded.has(mesh)) {
      const paint = mesh.header.paint && this.#texture(mesh.header.paint, mesh.paint, PixelFormat.RGBA);
      const water = mesh.header.water && this.#texture(mesh.header.water, mesh.water, PixelFormat.LUMINANCE);
      this.#uploaded.set(mesh, { faces: this.#vertexArray(mesh.vertices, mesh.indices), paint, water });
    }
    const uploaded = this.#uploaded.get(mesh);
    if (wire) uploaded.wires ??= this.#vertexArray(mesh.vertices, mesh.edges());
    return uploaded;
  }

  #command(tile, wire) {
    const { faces, wires, paint, water } = this.#upload(tile.mesh, wire);
    const { header, sphere } = tile.mesh;
    const showsPaint = Boolean(paint) && this.style.shading === "materials" && !wire;
    const textured = showsPaint && header.splats ? this.#textured : undefined;
    const uniforms = {
      ...this.#tileUniforms(tile, water),
      ...(textured && layerUniforms(textured, header.metres)),
      u_wire: wire,
      u_paint: paint ?? this.ramp,
      u_toPaint: showsPaint && (textured || !header.splats) ? cornerToCorner(header) : Cartesian4.ZERO,
    };
    return new Cesium.DrawCommand({
      pass: Cesium.Pass.OPAQUE,
      primitiveType: wire ? PrimitiveType.LINES : PrimitiveType.TRIANGLES,
      vertexArray: wire ? wires : faces,
      shaderProgram: textured?.program ?? this.program,
      renderState: Cesium.RenderState.fromCache({
        depthTest: { enabled: true },
        blending: wire ? Cesium.BlendingState.ALPHA_BLEND : undefined,
      }),
      modelMatrix: Cesium.Matrix4.fromTranslation(sphere.center),
      boundingVolume: sphere,
      uniformMap: Object.fromEntries(Object.entries(uniforms).map(([name, value]) => [name, () => value])),
    });
  }

  /** A sampler that is not used still needs a texture, and gets the ramp. */
  #tileUniforms({ level, mesh: { header }, quadrants }, water) {
    const { shading, facets, fill } = this.style;
    const { heights: [low, high], layers, levels, globe, rect } = this.description;
    return {
      u_shading: SHADINGS.indexOf(shading),
      u_facets: facets,
      u_quadrants: Cartesian4.fromArray(quadrants.map(Number)),
      u_split: Cartesian2.fromArray(header.split),
      u_heights: new Cartesian2(low, Math.max(high, low + 1)),
      u_colour: rgb((shading === "level" ? levels[level] : layers[0])?.colour ?? "#ccc"),
      u_ramp: this.ramp,
      u_showsWater: Boolean(water) && (shading === "relief" || shading === "materials"),
      u_water: water ?? this.ramp,
      u_waterColour: rgb(this.description.water),
      u_toData: globe ? uvWithin(header.rect, rect) : Cartesian4.ZERO,
      u_fullTurn: 360 / (rect[2] - rect[0]),
      u_shape: this.#shape?.texture ?? this.ramp,
      u_toShape: this.#shape ? uvWithin(header.rect, this.#shape.image.rect) : NOWHERE,
      u_fill: Number(fill),
    };
  }
}

function rgb(css) {
  const { red, green, blue } = Color.fromCssColorString(css);
  return new Cartesian3(red, green, blue);
}

// Each of the transforms below is a scale in x, y and a shift in z, w, to apply to a tile's u, v.

/** Each layer's texture and its transform. Dropping whole periods keeps float32 precise far from the origin. */
function layerUniforms({ layers, textures }, [west, south, east, north]) {
  return Object.fromEntries(layers.flatMap(({ tilingMetres: period }, i) => [
    [`u_layer${i}`, textures[i]],
    [`u_toLayer${i}`, Cartesian4.fromArray([east - west, south - north, west % period, -south % period].map((m) => m / period))],
  ]));
}

/** To the first of a tile's paint images, which has a pixel on each corner and its north row first. */
function cornerToCorner({ paint: [width, height], splats }) {
  const rows = height / (splats || 1);
  return new Cartesian4(1 - 1 / width, (1 - rows) / height, 0.5 / width, (rows - 0.5) / height);
}

/** To the u, v of another rectangle. */
function uvWithin([west, south, east, north], [x0, y0, x1, y1]) {
  const [width, height] = [x1 - x0, y1 - y0];
  return new Cartesian4((east - west) / width, (north - south) / height, (west - x0) / width, (south - y0) / height);
}
