// Reads a JSON list of LaTeX derivations, and prints what each typesetter could not set, all at default limits.
const katex = require("katex");
const markdown = new (require("markdown-it"))().use(require("@vscode/markdown-it-katex").default, { enableBareBlocks: true, throwOnError: true });
const { mathjax } = require("mathjax-full/js/mathjax.js");
const { TeX } = require("mathjax-full/js/input/tex.js");
const { SVG } = require("mathjax-full/js/output/svg.js");
require("mathjax-full/js/input/tex/ams/AmsConfiguration.js");
require("mathjax-full/js/handlers/html.js").RegisterHTMLHandler(require("mathjax-full/js/adaptors/liteAdaptor.js").liteAdaptor());

const faults = [];
const tex = new TeX({ packages: ["base", "ams"], formatError: (_, error) => faults.push(`MathJax: ${error.message}`) && tex.formatError(error) });
const document = mathjax.document("", { InputJax: tex, OutputJax: new SVG() });
let count = 0;
for (const latex of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
  const pages = latex.match(/\\begin\{align\*\}[^]*?\\end\{align\*\}/g);
  for (const page of pages) {
    katex.renderToString(page, { displayMode: true, strict: "ignore" });
    document.convert(page, { display: true, end: 20 }); // parsed, but not drawn
    count++;
  }
  const set = markdown.render(latex).match(/class="katex-display"/g) ?? [];
  if (set.length !== pages.length) faults.push(`markdown-it-katex set ${set.length} of ${pages.length} pages`);
}
console.log(JSON.stringify({ count, faults }));
