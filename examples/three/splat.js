// A 3d-tiles-renderer plugin that shades a painted terrain from its splat images and its layers' own
// textures, so that the ground is sharp up close. Layers blend as in the colours that cook bakes.
import * as THREE from "three";

// Splat images are data, and premultiplying their alpha would change the other three weights.
const loader = new THREE.ImageBitmapLoader().setOptions({ premultiplyAlpha: "none", colorSpaceConversion: "none" });
const SIDE = 512; // Pixels. Every layer's images are scaled to this, so that one texture array holds them.
const PERIODS = 40; // The images and the noise that shifts them both repeat after so many periods.

const FUNCTIONS = `
  struct Layer { vec4 albedo; vec3 tilt; float relief; };

  float hash(vec2 cell) { return fract(sin(dot(mod(cell, 16.0), vec2(12.99, 78.23))) * 43758.55); }
  float noise(vec2 st) {
    vec2 cell = floor(st), t = smoothstep(0.0, 1.0, fract(st)), step = vec2(0.0, 1.0);
    return mix(mix(hash(cell), hash(cell + step.yx), t.x), mix(hash(cell + step), hash(cell + 1.0), t.x), t.y);
  }

  // Adds the images as seen along one axis. Patches of noise shift them, so that no repeat shows.
  void project(inout Layer sum, float weight, float layer, vec3 p, vec3 dx, vec3 dy, vec3 right, vec3 down) {
    if (weight < 0.01) return;
    mat3x2 plane = transpose(mat2x3(right, down));
    float band = 6.0 * noise(16.0 / ${PERIODS}.0 * (plane * p)), next = smoothstep(0.35, 0.65, fract(band));
    for (float k = 0.0; k < 2.0; k++) {
      float share = weight * mix(1.0 - next, next, k);
      if (share == 0.0) continue;
      vec3 st = vec3(plane * p + (floor(band) + k) * vec2(0.37, 0.61), layer);
      vec4 bumps = textureGrad(normals, st, plane * dx, plane * dy) * 2.0 - 1.0;
      sum.albedo += share * textureGrad(albedos, st, plane * dx, plane * dy);
      sum.tilt += share * (bumps.x * right - bumps.y * down);
      sum.relief += share * bumps.a;
    }
  }

  // Triplanar mapping: steep ground takes the images from the side, where from above they would stretch.
  Layer sampleLayer(float layer, vec3 corner, float period, vec3 dx, vec3 dy) {
    vec3 p = corner + vPlace / period, facing = pow(abs(normalize(vUp)) + 1e-4, vec3(6.0));
    facing /= facing.x + facing.y + facing.z;
    Layer sum = Layer(vec4(0.0), vec3(0.0), 0.0);
    project(sum, facing.y, layer, p, dx / period, dy / period, vec3(1, 0, 0), vec3(0, 0, 1));
    project(sum, facing.x, layer, p, dx / period, dy / period, vec3(0, 0, 1), vec3(0, -1, 0));
    project(sum, facing.z, layer, p, dx / period, dy / period, vec3(1, 0, 0), vec3(0, -1, 0));
    if (period > 30.0) { // An image that spans this much is blurred underfoot, so a small copy adds grain.
      float scale = 64.0 / period;
      vec3 grain = textureGrad(albedos, vec3(64.0 * p.xz, layer), scale * dx.xz, scale * dy.xz).rgb;
      sum.albedo.rgb *= mix(vec3(1.0), grain / (textureLod(albedos, vec3(0, 0, layer), 16.0).rgb + 1e-4), facing.y);
    }
    return sum;
  }`;

/** GLSL that blends the layers. Paving and decks have one layer; the ground leaves the `paved` ones to them. */
function blendAll({ layers, splats }) {
  const base = layers.findIndex((layer) => !layer.overlay);
  const steps = layers.map(({ overlay, blend, heightContrast = 0.5, tilingMetres }, i) => {
    const drawnOver = overlay || (blend === "Alpha" && i !== base);
    const code = `
      share = max(weights${i >> 2}[${i & 3}] * kept[${i}].x, kept[${i}].y) + ${i === base ? "1e-6" : "0.0"};
      if (share > 0.0) {
        Layer layer = sampleLayer(${i}.0, corners[${i}], float(${tilingMetres}), dx, dy);
        ${blend === "Height" ? `share = clamp(share * (1.0 + float(${4 * heightContrast}) * (1.0 - share) * layer.relief), 0.001 * share, 1.0);` : ""}
        ${!drawnOver ? "total += share; share /= total;" : blend === "Alpha" ? "share *= layer.albedo.a;" : ""}
        diffuseColor.rgb = mix(diffuseColor.rgb, layer.albedo.rgb, share);
        tilt = mix(tilt, layer.tilt, share);
      }`;
    return { drawnOver, code };
  });
  return `
    vec2 pixels = vec2(textureSize(splat0, 0));
    vec2 splatUv = (vPlace.xz / tileSize * (pixels - 1.0) + 0.5) / pixels; // Corner pixels lie on the tile's corners.
    ${splats.map((_, k) => `vec4 weights${k} = texture(splat${k}, splatUv);`).join("\n")}
    vec3 dx = dFdx(vPlace), dy = dFdy(vPlace), tilt = vec3(0.0);
    float share, total = 0.0;
    ${steps.sort((a, b) => a.drawnOver - b.drawnOver).map((step) => step.code).join("\n")}`;
}

/** The RGBA bytes of an image, or of a plain colour if there is none. */
async function pixelsOf(url, colour) {
  const canvas = new OffscreenCanvas(SIDE, SIDE).getContext("2d");
  if (url) canvas.drawImage(await loader.loadAsync(url), 0, 0, SIDE, SIDE);
  else Object.assign(canvas, { fillStyle: colour }).fillRect(0, 0, SIDE, SIDE);
  return canvas.getImageData(0, 0, SIDE, SIDE).data;
}

/** Two texture arrays: the layers' albedos, and their normal maps with `surface` as the alpha. */
async function loadLayers({ images, colours }, root) {
  const [albedos, normals] = [0, 1].map(() => new Uint8Array(images.length * SIDE * SIDE * 4));
  await Promise.all(images.map(async (names, i) => {
    const load = (key, colour) => pixelsOf(names[key] && new URL(names[key], root).href, colour);
    const [normal, surface] = [await load("normal", "#8080ff"), await load("surface", "#808080")];
    for (let k = 0; k < normal.length; k += 4) normal[k + 3] = surface[k];
    normals.set(normal, i * normal.length);
    albedos.set(await load("albedo", colours[i]), i * normal.length);
  }));
  const toArray = (data, colorSpace) => Object.assign(new THREE.DataArrayTexture(data, SIDE, SIDE, images.length), {
    colorSpace, wrapS: THREE.RepeatWrapping, wrapT: THREE.RepeatWrapping, anisotropy: 8, needsUpdate: true,
    generateMipmaps: true, magFilter: THREE.LinearFilter, minFilter: THREE.LinearMipmapLinearFilter,
  });
  return { albedos: toArray(albedos, THREE.SRGBColorSpace), normals: toArray(normals, THREE.NoColorSpace) };
}

export class SplatPlugin {
  name = "COOK_SPLAT_PLUGIN";
  #layers; // A promise of `loadLayers`.
  #splats = new Map(); // Each tile's own textures.

  init(tiles) {
    this.tiles = tiles;
  }

  async processTileModel(model, tile) {
    const { cook } = this.tiles.rootTileset.extras;
    if (!cook.splats) return;
    const root = new URL(this.tiles.rootURL, location.href);
    const [node] = model.children;
    const { tile: name, metres: [west, south, east, north], paved = [] } = node.userData;
    const splats = await Promise.all(cook.splats.map(async (template) => {
      const image = await loader.loadAsync(new URL(template.replace("{z}/{x}/{y}", name.join("/")), root).href);
      return Object.assign(new THREE.Texture(image), { flipY: false, needsUpdate: true });
    }));
    this.#splats.set(tile, splats);
    const shared = {
      ...await (this.#layers ??= loadLayers(cook, root)),
      ...Object.fromEntries(splats.map((texture, k) => [`splat${k}`, texture])),
      // The shader counts from the tile's north-west corner, so that float32 is precise far from the origin.
      toPlace: new THREE.Matrix4().makeTranslation(-west, 0, north).multiply(node.matrix),
      corners: cook.layers.map(({ tilingMetres }) => new THREE.Vector3(west, 0, -north).divideScalar(tilingMetres)),
      tileSize: new THREE.Vector2(east - west, north - south),
    };
    for (const corner of shared.corners) corner.set(corner.x % PERIODS, 0, corner.z % PERIODS);

    model.traverse((mesh) => {
      const { water, deck, layer } = mesh.geometry?.userData ?? {};
      if (!mesh.isMesh || water || (deck && layer === undefined)) return;
      const kept = cook.layers.map(({ overlay }, i) => // What multiplies each weight, and the least that it is.
        new THREE.Vector2(+(layer === undefined ? !paved.includes(i) : overlay && !deck), +(i === layer)));
      mesh.material = shade(cook, { ...shared, kept }, root.href);
      mesh.material.flatShading = !mesh.geometry.attributes.normal;
    });
  }

  disposeTile(tile) {
    for (const texture of this.#splats.get(tile) ?? []) texture.dispose();
    this.#splats.delete(tile);
  }
}

function shade(cook, values, key) {
  const material = new THREE.MeshStandardMaterial();
  material.customProgramCacheKey = () => key;
  material.onBeforeCompile = (shader) => {
    for (const [name, value] of Object.entries(values)) shader.uniforms[name] = { value };
    const varyings = "varying vec3 vPlace, vUp; varying mat3 vToView;\n";
    shader.vertexShader = `uniform mat4 toPlace; ${varyings}` + shader.vertexShader.replace("#include <begin_vertex>", `$&
      mat3 fromPlace = inverse(mat3(toPlace));
      vPlace = (toPlace * vec4(position, 1.0)).xyz;
      vUp = normal * fromPlace + vec3(0.0, 1e-6, 0.0);
      vToView = mat3(modelViewMatrix) * fromPlace;`);
    shader.fragmentShader = `
      uniform highp sampler2DArray albedos, normals;
      uniform sampler2D ${cook.splats.map((_, k) => `splat${k}`)};
      uniform vec3 corners[${cook.layers.length}];
      uniform vec2 kept[${cook.layers.length}], tileSize;
      ${varyings} ${FUNCTIONS}\n` + shader.fragmentShader
      .replace("#include <map_fragment>", blendAll(cook))
      .replace("#include <normal_fragment_maps>", "normal = normalize(normal + vToView * tilt);");
  };
  return material;
}
