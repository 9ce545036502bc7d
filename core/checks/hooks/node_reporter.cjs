// A reporter for `node --test` that lists every test with its file and the groups around it.
const { appendFileSync } = require("node:fs");
const { resolve } = require("node:path");

const write = (...entry) => appendFileSync(`${__dirname}/results`, `${JSON.stringify(entry)}\n`);

module.exports = async function* (events) {
  write();
  const names = [];
  let printed = "";
  for await (const { type, data } of events) {
    if (type === "test:stderr") printed = (printed + data.message).slice(-2000);
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const error = data.details?.error;
    const skipped = [data.skip, data.todo].some((mark) => mark !== undefined && mark !== false);
    const status = skipped ? "skipped" : type === "test:fail" ? "failed" : "passed";
    const ownFault = status === "failed" && error?.failureType !== "subtestsFailed";
    if (resolve(data.name) === (data.file ?? data.name)) {
      if (ownFault) write(resolve(data.name), status, printed);
    } else if (data.details?.type !== "suite" || ownFault) {
      const file = data.file?.replace(/^file:\/\/(.*)/, (_, path) => decodeURI(path));
      const name = [file, ...names.slice(0, data.nesting), data.name].filter(Boolean).join("::");
      const detail = String(error?.cause?.stack ?? error?.message ?? "").replace(/\n +at .*\bnode:.*/g, "");
      write(name, status, detail.slice(0, 2000));
    }
  }
};
