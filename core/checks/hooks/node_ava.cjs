// Makes ava report every test. It takes no reporters, so this listens to what its workers tell it.
const childProcess = require("child_process");
const threads = require("worker_threads");
const { syncBuiltinESMExports } = require("module");
const { write, writeTap, detail } = require("./node_results.cjs");

const FILE_FAILURES = ["hook-failed", "uncaught-exception", "unhandled-rejection", "internal-error"];
const results = new Map();

function errorText(error = {}) {
  const values = (error.formattedDetails || error.values || []).map(({ label, formatted }) => `${label}\n${formatted}`);
  // An assertion's message is often empty, or only "Error thrown in test".
  const summary = values.join(" ").replace(/\s+/g, " ").slice(0, 200);
  const heading = `${error.name || "Error"}: ${summary || error.message || error.formattedError}`;
  const frames = String(error.stack || "").match(/^ +at .*/gm) || [];
  return detail([heading, ...(summary ? [error.message, ...values] : []), ...frames].join("\n"));
}

function record(file, event) {
  if (!file || !event) return;
  const name = `${file}::${event.title}`;
  if (event.type === "selected-test") {
    results.set(name, event.skip || event.todo ? ["skipped", ""] : ["failed", "The test did not finish."]);
  } else if (event.type === "test-passed") {
    results.set(name, [event.knownFailing ? "skipped" : "passed", ""]);
  } else if (event.type === "test-failed") {
    results.set(name, ["failed", errorText(event.err)]);
  } else if (FILE_FAILURES.includes(event.type) && !results.has(file)) {
    results.set(file, ["failed", errorText(event.err)]);
  }
}

function watchWorkers() {
  const { fork } = childProcess;
  threads.Worker = class extends threads.Worker {
    constructor(script, options) {
      super(script, options);
      this.on("message", (message) => record(options?.workerData?.options?.file, message?.ava));
    }
  };
  childProcess.fork = (...options) => {
    const child = fork(...options);
    const { send } = child;
    let file;
    child.send = (message, ...rest) => {
      file = message?.ava?.options?.file ?? file;
      return send.call(child, message, ...rest);
    };
    return child.on("message", (message) => record(file, message?.ava));
  };
  syncBuiltinESMExports();
}

module.exports = () => {
  const print = process.stdout.write;
  let tap = "";
  process.stdout.write = (text, ...rest) => {
    if (tap || String(text).startsWith("TAP version")) tap += text;
    return print.call(process.stdout, text, ...rest);
  };
  watchWorkers();
  process.on("exit", () => {
    // Where ava prints TAP, stored baselines hold its titles.
    if (tap) writeTap(tap);
    else write([...results].map(([name, result]) => [name, ...result]));
  });
};
