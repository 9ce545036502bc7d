// A reporter for vitest that lists every test with its file and the groups around it.
const { write, detail } = require("./node_results.cjs");

const STATUSES = { pass: "passed", fail: "failed" };

const statusOf = (task) => STATUSES[task.result?.state] ?? "skipped";
const errorsOf = (task) => [...(task.result?.errors ?? []), ...(task.tasks ?? []).flatMap(errorsOf)];
const detailOf = (task) => errorsOf(task).map(detail).join("\n");

function testsOf(group, names) {
  return group.tasks.flatMap((task) => {
    const path = [...names, task.name].filter(Boolean);
    return task.tasks ? testsOf(task, path) : [[path.join("::"), statusOf(task), detailOf(task)]];
  });
}

function entriesOf(file) {
  const tests = testsOf(file, [file.filepath]);
  const failedWhole = statusOf(file) === "failed" && !tests.some(([, status]) => status === "failed");
  return failedWhole ? [...tests, [file.filepath, "failed", detailOf(file)]] : tests;
}

module.exports = class {
  // Before version 3 only this is called, and after it only the next.
  onFinished(files = []) {
    if (!this.written) write([[], ...files.flatMap(entriesOf)]);
    this.written = true;
  }

  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }
};
