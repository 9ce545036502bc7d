// A reporter for `node --test` that lists every test with its file and the groups around it.
const { resolve } = require("node:path");
const results = require("./node_results.cjs");

const write = (...entry) => results.write([entry]);

module.exports = async function* (events) {
  write();
  const names = [];
  const printed = new Map();
  for await (const { type, data } of events) {
    if (type === "test:stderr") printed.set(data.file, `${printed.get(data.file) ?? ""}${data.message}`.slice(-4000));
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const error = data.details?.error;
    const skipped = [data.skip, data.todo].some((mark) => mark !== undefined && mark !== false);
    const status = skipped ? "skipped" : type === "test:fail" ? "failed" : "passed";
    const ownFault = status === "failed" && error?.failureType !== "subtestsFailed";
    if (resolve(data.name) === (data.file ?? data.name)) {
      const output = printed.get(data.name) ?? printed.get(data.file);
      if (ownFault) write(resolve(data.name), status, results.detail(output ?? error?.message));
    } else if (data.details?.type !== "suite" || ownFault) {
      const file = data.file?.replace(/^file:\/\/(.*)/, (_, path) => decodeURI(path));
      const name = [file, ...names.slice(0, data.nesting), data.name].filter(Boolean).join("::");
      write(name, status, results.detail(error?.cause?.stack ?? error?.message));
    }
  }
};
