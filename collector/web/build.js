// `node build.js DIR` writes the files that the collector serves. NODE_PATH names the packages.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, sep } from "node:path";
import { fileURLToPath } from "node:url";

const require = createRequire(import.meta.url);
const here = fileURLToPath(new URL(".", import.meta.url));
const read = (path) => readFileSync(join(here, path), "utf8");
const write = (name, text) => writeFileSync(join(process.argv[2], name), text);
const digest = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

/** The licences of the packages in the bundle, which ask to travel with it. */
function licences(inputs) {
  const folders = Object.keys(inputs).flatMap((path) => /.*node_modules\/[^/]+/.exec(path) ?? []);
  const notice = (folder) =>
    `${folder.split(sep).pop()}\n\n${readFileSync(join(folder, "LICENSE"), "utf8")}`;
  return `/*!\n${[...new Set(folders)].map(notice).join("\n").replaceAll("*/", "* /")}*/\n`;
}

const { outputFiles, metafile } = await require("esbuild").build({
  entryPoints: { app: join(here, "src/main.tsx") },
  nodePaths: [process.env.NODE_PATH],
  bundle: true,
  minify: true,
  target: "es2022",
  outdir: "bundle",
  write: false,
  metafile: true,
  logLevel: "warning",
});
const output = (suffix) => outputFiles.find((file) => file.path.endsWith(suffix)).text;
const script = output(".js") + licences(metafile.inputs);
const style = output(".css");
const page = (head) => read("src/index.html").replace("<!-- head -->", () => head);
const reportPolicy =
  `default-src 'none'; script-src ${digest(script)}; style-src ${digest(style)}; img-src data:; ` +
  "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

write("app.js", script);
write("app.css", style);
write(
  "index.html",
  page('<link rel="stylesheet" href="app.css"><script src="app.js" defer></script>'),
);
// The collector appends the report's data, as one more element.
write(
  "report.html",
  page(
    `<meta http-equiv="Content-Security-Policy" content="${reportPolicy}">` +
      `<style>${style}</style><script>${script}</script>`,
  ).replace(/<\/body>\s*<\/html>\s*$/, ""),
);
write("openapi.json", JSON.stringify(require("yaml").parse(read("../api/openapi.yaml")), null, 2));
