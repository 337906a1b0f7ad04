// A 3d-tiles-renderer plugin that shades a painted terrain from its splat images and its layers' own
// textures, so that the ground is sharp up close. It gives the colours that cook bakes into the tiles.
import * as THREE from "three";

// Splat images are data, and premultiplying their alpha would change the other three weights.
const loader = new THREE.ImageBitmapLoader().setOptions({ premultiplyAlpha: "none", colorSpaceConversion: "none" });
const MAX_SAMPLERS = 15; // WebGL 2 promises 16, and three.js takes one. With more, tiles keep their baked colour.
const REPEATING = { wrapS: THREE.RepeatWrapping, wrapT: THREE.RepeatWrapping, anisotropy: 8 };

async function loadTexture(url, settings) {
  return Object.assign(new THREE.Texture(await loader.loadAsync(url)), { flipY: false, needsUpdate: true }, settings);
}

/** GLSL that blends layer `i` into `colour`. A tile's uv runs from its north-west corner, as images do. */
function blendLayer({ blend, heightContrast = 0.5, drawnOver, isBase }, i, images) {
  const byHeight = `share = clamp(
    share + 4.0 * ${heightContrast.toFixed(6)} * share * (1.0 - share) * (2.0 * texture(surface${i}, st).r - 1.0),
    0.001 * share, 1.0);`;
  const averaged = `share += ${isBase ? "1e-6" : "0.0"}; total += share; share /= max(total, 1e-30);`;
  return `{
    vec2 st = repeats${i}.xy + vUv * repeats${i}.zw;
    vec4 layer = ${images.albedo ? `texture(albedo${i}, st)` : `vec4(tint${i}, 1.0)`};
    float share = weights${i >> 2}[${i & 3}];
    ${blend === "Height" && images.surface ? byHeight : ""}
    ${!drawnOver ? averaged : blend === "Alpha" ? "share *= layer.a;" : ""}
    colour = mix(colour, layer.rgb, share);
  }`;
}

function blendAll({ layers, images, splats }) {
  const base = layers.findIndex((layer) => !layer.overlay);
  const steps = layers.map((layer, i) => {
    const drawnOver = layer.overlay || (layer.blend === "Alpha" && i !== base);
    return { drawnOver, code: blendLayer({ ...layer, drawnOver, isBase: i === base }, i, images[i]) };
  });
  return `
    vec2 pixels = vec2(textureSize(splat0, 0));
    vec2 splatUv = (vUv * (pixels - 1.0) + 0.5) / pixels; // Corner pixels lie on the tile's corners.
    ${splats.map((_, k) => `vec4 weights${k} = texture(splat${k}, splatUv);`).join("\n")}
    vec3 colour = vec3(0.0);
    float total = 0.0;
    ${steps.sort((a, b) => a.drawnOver - b.drawnOver).map((step) => step.code).join("\n")}
    diffuseColor.rgb = colour;`;
}

export class SplatPlugin {
  name = "COOK_SPLAT_PLUGIN";
  #shared = new Map(); // Layers' textures by URL, as promises.
  #splats = new Map(); // Each tile's own textures.

  init(tiles) {
    this.tiles = tiles;
  }

  async processTileModel(model, tile) {
    const { cook } = this.tiles.rootTileset.extras;
    if (!cook.splats) return;
    const root = new URL(this.tiles.rootURL, location.href);
    const { tile: name, metres: [west, south, east, north] } = model.children[0].userData;
    const values = {};
    cook.layers.forEach(({ blend, tilingMetres: period }, i) => {
      const { albedo, surface } = cook.images[i];
      // Dropping whole periods here keeps the shader's float32 precise far from the origin.
      values[`repeats${i}`] = new THREE.Vector4(
        (west / period) % 1, (-north / period) % 1, (east - west) / period, (north - south) / period);
      values[`tint${i}`] = new THREE.Color(cook.colours[i]);
      if (albedo) values[`albedo${i}`] = this.#layerTexture(new URL(albedo, root).href, THREE.SRGBColorSpace);
      if (surface && blend === "Height") values[`surface${i}`] = this.#layerTexture(new URL(surface, root).href, THREE.NoColorSpace);
    });
    if (Object.values(values).filter((value) => value.then).length + cook.splats.length > MAX_SAMPLERS) return;
    const urls = cook.splats.map((template) => new URL(template.replace("{z}/{x}/{y}", name.join("/")), root).href);
    const splats = await Promise.all(urls.map((url) => loadTexture(url)));
    this.#splats.set(tile, splats);
    splats.forEach((texture, k) => (values[`splat${k}`] = texture));

    const uniforms = {};
    for (const [key, value] of Object.entries(values)) uniforms[key] = { value: await value };
    const declarations = Object.entries(uniforms).map(([key, { value }]) =>
      `uniform ${value.isTexture ? "sampler2D" : value.isColor ? "vec3" : "vec4"} ${key};\n`);
    const material = Object.assign(new THREE.MeshStandardMaterial(), { defines: { USE_UV: "" } });
    material.customProgramCacheKey = () => root.href;
    material.onBeforeCompile = (shader) => {
      Object.assign(shader.uniforms, uniforms);
      shader.fragmentShader = declarations.join("") + shader.fragmentShader.replace("#include <map_fragment>", blendAll(cook));
    };
    model.traverse((object) => {
      if (!object.isMesh) return;
      material.flatShading = !object.geometry.attributes.normal;
      object.material = material;
    });
  }

  disposeTile(tile) {
    for (const texture of this.#splats.get(tile) ?? []) texture.dispose();
    this.#splats.delete(tile);
  }

  #layerTexture(url, colorSpace) {
    const key = `${colorSpace} ${url}`;
    if (!this.#shared.has(key)) this.#shared.set(key, loadTexture(url, { ...REPEATING, colorSpace }));
    return this.#shared.get(key);
  }
}
