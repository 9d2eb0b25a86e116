// Python and Graphviz, away from the page, so that the page stays alive and can end an endless loop.

import { instance as loadGraphviz } from "@viz-js/viz";
import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { info } from "pyodide/pyodide-lock.json";

let answers;

const jobs = {
  async start(files) {
    // The page has downloaded them already, to show its progress.
    self.fetch = async (url) => new Response(files[String(url).split("/").pop()], { headers: { "Content-Type": "application/wasm" } });
    const python = await loadPyodide({ indexURL: "file:///", createPyodideModule, lockFileContents: { info, packages: {} } });
    python.setStdin({ error: true });
    const extractDir = python.runPython("import site; site.getsitepackages()[0]"); // which tells libraries from the student's code
    python.unpackArchive(await files["packages.zip"].arrayBuffer(), "zip", { extractDir });
    const graphviz = await loadGraphviz();
    answers = python.pyimport("minigrad_models.playground.answers");
    answers.lay_out_with((dot) => graphviz.renderString(dot, { format: "svg" }));
  },
  answer: (request) => JSON.parse(answers.answer(JSON.stringify(request))),
};

onmessage = async ({ data: [job, given], ports: [reply] }) => {
  try {
    reply.postMessage({ result: await jobs[job](given) });
  } catch (error) {
    reply.postMessage({ failure: String(error) });
  }
};
