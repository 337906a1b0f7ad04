// A 3d-tiles-renderer plugin that gives the tiles' water ripples, and reflects the scene in the nearest lake or sea.
import * as THREE from "three";

const FRAGMENT = `
  vec3 toEye = cameraPosition - vWorld;
  vec2 ripple = vec2(0.0);
  for (float k = 1.0; k < 7.0; k++) {
    vec2 heading = vec2(cos(2.4 * k), sin(2.4 * k));
    ripple += heading * cos(dot(heading, vWorld.xz) * 0.9 * k + time * sqrt(k) + sin(dot(heading.yx, vWorld.xz) * 0.3));
  }
  ripple *= 0.004 / (1.0 + length(toEye) / 60.0);
  vec2 onScreen = vClip.xy / vClip.w * vec2(0.5, -0.5) + 0.5;
  // The mirror is true only at its own level. A river higher up reflects the sky.
  vec3 reflected = mix(texture(mirror, onScreen + ripple).rgb, sky, smoothstep(0.5, 3.0, abs(vWorld.y - level)));
  float fresnel = 0.12 + 0.7 * pow(1.0 - clamp(normalize(toEye).y + 4.0 * ripple.x, 0.0, 1.0), 5.0);
  outgoingLight = mix(outgoingLight, reflected, fresnel);
  #include <opaque_fragment>`;

export class WaterPlugin {
  name = "COOK_WATER_PLUGIN";
  #target = new THREE.WebGLRenderTarget(1, 1, { type: THREE.HalfFloatType });
  #uniforms = {
    mirror: { value: this.#target.texture }, level: { value: 0 }, time: { value: 0 }, sky: { value: new THREE.Color("#6488ad") },
  };

  init(tiles) {
    this.tiles = tiles;
  }

  processTileModel(model) {
    model.traverse((mesh) => {
      if (!mesh.geometry?.userData.water) return;
      mesh.material.onBeforeCompile = (shader) => {
        Object.assign(shader.uniforms, this.#uniforms);
        const varyings = "varying vec3 vWorld; varying vec4 vClip;\n";
        shader.vertexShader = varyings + shader.vertexShader.replace("#include <project_vertex>", `$&
          vWorld = (modelMatrix * vec4(position, 1.0)).xyz;
          vClip = gl_Position;`);
        shader.fragmentShader = `uniform sampler2D mirror; uniform float level, time; uniform vec3 sky; ${varyings}` +
          shader.fragmentShader.replace("#include <opaque_fragment>", FRAGMENT);
      };
    });
  }

  /** Call this before each frame is drawn. */
  reflect(renderer, scene, camera, seconds) {
    this.#uniforms.time.value = seconds;
    const waters = [];
    this.tiles.group.traverse((mesh) => mesh.geometry?.userData.water && waters.push(mesh));
    const still = waters.filter((mesh) => mesh.geometry.userData.water !== "river");
    const boxes = still.map((mesh) => new THREE.Box3().setFromObject(mesh));
    const [nearest] = boxes.sort((a, b) => a.distanceToPoint(camera.position) - b.distanceToPoint(camera.position));
    const level = (this.#uniforms.level.value = nearest?.min.y ?? -1e9);
    if (!nearest) return;

    const below = camera.clone();
    below.position.y = 2 * level - camera.position.y;
    below.rotation.x = -camera.rotation.x;
    const { x: width, y: height } = renderer.getSize(new THREE.Vector2());
    this.#target.setSize(width >> 1, height >> 1);
    for (const mesh of waters) mesh.visible = false;
    renderer.clippingPlanes = [new THREE.Plane(new THREE.Vector3(0, 1, 0), -level)];
    renderer.setRenderTarget(this.#target);
    renderer.render(scene, below);
    renderer.setRenderTarget(null);
    renderer.clippingPlanes = [];
    for (const mesh of waters) mesh.visible = true;
  }
}
