// The list of the assets in a folder. Each link keeps this page's query, which may hold the secret for editing.
import { $, element, setError } from "./dom.js";
import { requestJson } from "./server.js";

function link([name, path]) {
  const href = `/${name.split("/").map(encodeURIComponent).join("/")}/${location.search}`;
  return element("li", {}, element("a", { href }, element("strong", {}, name), element("span", { className: "help" }, path)));
}

async function list() {
  try {
    const { folder, assets } = await requestJson("terrains");
    $("folder").textContent = `${assets.length} in ${folder}. Make another with cook new.`;
    $("terrains").replaceChildren(...assets.map(link));
    setError("list", null);
  } catch (error) {
    setError("list", error.message);
  }
}

window.onfocus = list;
list();
