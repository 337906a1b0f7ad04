// Run the Khronos glTF validator on each file named. Prints JSON: for each, its triangles and all messages.
import { readFileSync } from "node:fs";
import validator from "gltf-validator";

const reports = [];
for (const file of process.argv.slice(2)) {
  const { issues, info } = await validator.validateBytes(new Uint8Array(readFileSync(file)));
  reports.push({ file, triangles: info?.totalTriangleCount, messages: issues.messages });
}
console.log(JSON.stringify(reports));
