// Draws the README's picture with examples/three, from the 3D Tiles of the Lakeland fixture, in headless Chromium.
// It needs what `make test-cesium` does. `make picture` runs it: node docs/showcase.mjs TILESET OUT.jpg
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { launch } from "../tests/cesium/chromium.mjs";
import { serve } from "../tests/cesium/serve.mjs";

const HEIGHT = 720;
const VIEWS = [ // Side by side. The second shows the bridge.
  { width: 1200, fov: 38, eye: [2400, 660, 5150], target: [2470, 400, 2400] },
  { width: 600, fov: 55, eye: [2612, 213, 3176], target: [2690, 216, 3118] },
];

// Runs in the example's page. Only the camera is set.
async function draw([views, height]) {
  const { renderer, camera, tiles, draw } = await import("/walk.js");
  const SUPERSAMPLING = 1.5;
  renderer.setAnimationLoop(null);
  const settle = async () => {
    for (let quiet = 0; quiet < 20; quiet = tiles.root && tiles.loadProgress === 1 ? quiet + 1 : 0) {
      tiles.update();
      await new Promise((resolve) => setTimeout(resolve, 30));
    }
  };
  await settle();
  const width = views.reduce((sum, view) => sum + view.width, 0);
  const picture = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
  Object.assign(picture, { imageSmoothingQuality: "high", fillStyle: "white" });
  let left = 0;
  for (const { width, fov, eye, target } of views) {
    renderer.setSize(width * SUPERSAMPLING, height * SUPERSAMPLING);
    Object.assign(camera, { fov, aspect: width / height }).position.set(...eye);
    camera.lookAt(...target);
    camera.updateProjectionMatrix();
    camera.updateMatrixWorld();
    tiles.setResolutionFromRenderer(camera, renderer);
    await settle();
    draw(0);
    picture.drawImage(renderer.domElement, left, 0, width, height);
    if (left) picture.fillRect(left, 0, 6, height);
    left += width;
  }
  return picture.canvas.toDataURL("image/jpeg", 0.84).split(",")[1];
}

const [tileset, out] = process.argv.slice(2);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const server = await serve({ "/tiles/": tileset, "/node_modules/": here("../tests/cesium/node_modules"), "/": here("../examples/three") });
const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 64, height: 64 } });
  page.on("console", (message) => message.type() === "error" && console.error(message.text()));
  page.on("pageerror", (error) => console.error(error.message));
  await page.goto(`${server.origin}/index.html`);
  writeFileSync(out, Buffer.from(await page.evaluate(draw, [VIEWS, HEIGHT]), "base64"));
} finally {
  await browser.close();
  server.close();
}
