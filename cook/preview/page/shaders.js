// The terrain's GLSL. `v_surface` is a vertex's u, v and height.

export const SHADINGS = ["relief", "plain", "materials", "level"]; // The values of `u_shading`.

export const VERTEX_SHADER = `
in vec3 position, normal, surface;
uniform bool u_wire;
out vec3 v_eye, v_normal, v_surface;

void main() {
  v_eye = (czm_modelView * vec4(position, 1.0)).xyz;
  v_normal = czm_normal * normal;
  v_surface = surface;
  gl_Position = czm_projection * vec4(v_eye * (u_wire ? 0.997 : 1.0), 1.0); // Wires go in front of their faces.
}`;

/** GLSL that blends layer `i` into `colour`, by the formula of docs/paint.md. */
function blendLayer({ blend, heightContrast, isDrawnOver, isBase }, i) {
  const contrast = Math.min(heightContrast, 1e6).toFixed(6);
  const raised = `share + 4.0 * ${contrast} * share * (1.0 - share) * (2.0 * texel.a - 1.0)`;
  const averaged = `share += ${isBase ? "1e-6" : "0.0"}; total += share; share /= max(total, 1e-30);`;
  return `{
    vec4 texel = texture(u_layer${i}, u_toLayer${i}.zw + v_surface.xy * u_toLayer${i}.xy);
    float share = weights${i >> 2}[${i & 3}];
    ${blend === "Height" ? `share = clamp(${raised}, 0.001 * share, 1.0);` : ""}
    ${!isDrawnOver ? averaged : blend === "Alpha" ? "share *= texel.a;" : ""}
    colour = mix(colour, texel.rgb * texel.rgb, share); // Squaring approximates sRGB.
  }`;
}

/** `paint()` for layers with textures. `u_paint` then holds the splat images, one above another. */
function texturedPaint(layers) {
  const base = layers.findIndex((layer) => !layer.overlay);
  const steps = layers.map((layer, i) => {
    const isDrawnOver = Boolean(layer.overlay) || (layer.blend === "Alpha" && i !== base);
    return { isDrawnOver, code: blendLayer({ ...layer, isDrawnOver, isBase: i === base }, i) };
  });
  const splats = Math.ceil(layers.length / 4);
  const readSplat = (_, k) => `vec4 weights${k} = texture(u_paint, uv + vec2(0.0, ${k}.0 / ${splats}.0));`;
  return `
${layers.map((_, i) => `uniform sampler2D u_layer${i}; uniform vec4 u_toLayer${i};`).join("\n")}

vec3 paint(vec2 uv) {
  ${Array.from({ length: splats }, readSplat).join("\n")}
  vec3 colour = vec3(0.0);
  float total = 0.0;
  ${steps.sort((a, b) => a.isDrawnOver - b.isDrawnOver).map((step) => step.code).join("\n")}
  return sqrt(colour);
}`;
}

const PLAIN_PAINT = "vec3 paint(vec2 uv) { return texture(u_paint, uv).rgb; }";

/** With `layers`, their textures are blended. Without, `u_paint` holds colours. */
export const fragmentShader = (layers) => `
in vec3 v_eye, v_normal, v_surface;
uniform bool u_wire, u_facets, u_showsWater;
uniform int u_shading;
uniform float u_fullTurn, u_fill;
uniform vec4 u_quadrants, u_toPaint, u_toShape, u_toData;
uniform vec3 u_colour, u_waterColour;
uniform vec2 u_split, u_heights;
uniform sampler2D u_ramp, u_paint, u_shape, u_water;

${layers ? texturedPaint(layers) : PLAIN_PAINT}

vec3 albedo() {
  float stops = float(textureSize(u_ramp, 0).x);
  float share = clamp((v_surface.z - u_heights.x) / (u_heights.y - u_heights.x), 0.0, 1.0);
  if (u_shading == 0) return texture(u_ramp, vec2((0.5 + share * (stops - 1.0)) / stops, 0.5)).rgb;
  if (u_shading == 1) return vec3(0.82, 0.8, 0.76);
  return u_toPaint.x == 0.0 ? u_colour : paint(v_surface.xy * u_toPaint.xy + u_toPaint.zw);
}

vec3 withWater(vec3 ground) {
  return u_showsWater ? mix(ground, u_waterColour, texture(u_water, vec2(v_surface.x, 1.0 - v_surface.y)).r) : ground;
}

float shapeWeight(vec2 uv) {
  return uv == clamp(uv, 0.0, 1.0) ? textureLod(u_shape, uv, 0.0).r : 0.0;
}

// How much of the drafted shape's colour to show: a tint by its weight, and an outline where that reaches 0.
float shapeOpacity() {
  vec2 uv = v_surface.xy * u_toShape.xy + u_toShape.zw;
  vec2 dx = 1.5 * dFdx(uv), dy = 1.5 * dFdy(uv);
  float weight = shapeWeight(uv);
  if (weight == 0.0) return 0.0;
  float least = min(min(shapeWeight(uv + dx), shapeWeight(uv - dx)), min(shapeWeight(uv + dy), shapeWeight(uv - dy)));
  return least == 0.0 ? 0.9 : u_fill * (0.12 + 0.38 * weight);
}

void main() {
  vec3 facet = cross(dFdx(v_eye), dFdy(v_eye));
  if (u_quadrants[int(v_surface.x > u_split.x) + 2 * int(v_surface.y > u_split.y)] == 0.0) discard;
  if (u_wire) {
    out_FragColor = vec4(0.05, 0.07, 0.12, 0.5);
    return;
  }
  vec3 normal = normalize(u_facets || v_normal == vec3(0.0) ? facet : v_normal);
  float sun = dot(normal, czm_lightDirectionEC);
  vec3 sky = vec3(0.33, 0.37, 0.45) * (1.0 + 0.3 * sun + 0.2 * normal.z); // It varies, so that shade shows relief.
  vec3 light = sky + vec3(0.7, 0.65, 0.52) * max(sun, 0.0);
  vec2 inData = v_surface.xy * u_toData.xy + u_toData.zw;
  if (inData.x < 0.0) inData.x += u_fullTurn; // The data may cross the antimeridian.
  vec3 ground = withWater(albedo());
  if (inData != clamp(inData, -1e-3, 1.001)) ground = vec3(0.15, 0.17, 0.21);
  out_FragColor = vec4(mix(light * ground, vec3(1.0, 0.42, 0.1), shapeOpacity()), 1.0);
}`;
