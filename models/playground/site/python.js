// The page's end of the worker: downloading it, asking it, and ending it.

/** Our files, by name. `report` is told which fraction has come. */
async function download(report) {
  const { downloads, version } = document.documentElement.dataset;
  const sizes = JSON.parse(downloads), total = Object.values(sizes).reduce((a, b) => a + b);
  let received = 0;
  const files = Object.keys(sizes).map(async (name) => {
    const response = await fetch(`${name}?${version}`);
    if (!response.ok) throw new Error(`${name}: ${response.status} ${response.statusText}`);
    const counter = new TransformStream({
      transform(chunk, next) {
        report((received += chunk.length) / total);
        next.enqueue(chunk);
      },
    });
    return [name, await new Response(response.body.pipeThrough(counter)).blob()];
  });
  return Object.fromEntries(await Promise.all(files));
}

export class Stopped extends Error {}

export class Python {
  #files;
  #worker;
  #waiting = new Set();

  constructor(report) {
    this.#files = download(report);
    this.ready = this.#start();
  }

  async #start() {
    const files = await this.#files;
    // Made from a blob, a worker is held to the page's security policy, so a program can reach no other host.
    const script = new Blob([files["worker.js"]], { type: "text/javascript" });
    this.#worker = new Worker(URL.createObjectURL(script), { type: "module" });
    await this.#send("start", files);
  }

  #send(job, given) {
    return new Promise((resolve, reject) => {
      const { port1, port2 } = new MessageChannel();
      this.#waiting.add(reject);
      this.#worker.onerror = (event) => reject(new Error(event.message));
      port1.onmessage = ({ data: { result, failure } }) => {
        port1.close();
        this.#waiting.delete(reject);
        failure ? reject(new Error(failure)) : resolve(result);
      };
      this.#worker.postMessage([job, given], [port2]);
    });
  }

  async ask(job, given) {
    await this.ready;
    return this.#send(job, given);
  }

  /** Python cannot be interrupted, so another worker takes its place. Nothing is lost: the page holds all the work. */
  restart() {
    this.#worker.terminate();
    for (const reject of this.#waiting) reject(new Stopped());
    this.#waiting.clear();
    this.ready = this.#start();
  }
}
