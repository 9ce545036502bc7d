// jest, vitest and mocha take no reporter from the environment, so it is added to their arguments as they start.
const fs = require("fs");

const runner = /\/(jest|vitest|mocha|react-scripts\/scripts\/test)(\.[cm]?js)?$/.exec(process.argv[1] || "");
const given = (option) => process.argv.some((argument) => option.test(argument));
const report = `${__dirname}/${process.pid}.json`;
const write = (...entry) => fs.appendFileSync(`${__dirname}/results`, `${JSON.stringify(entry)}\n`);

function passOn() {
  if (!fs.existsSync(report)) return;
  write();
  for (const file of JSON.parse(fs.readFileSync(report, "utf8")).testResults) {
    const tests = file.assertionResults;
    for (const { ancestorTitles, title, status, failureMessages } of tests) {
      const name = [file.name, ...ancestorTitles, title].filter(Boolean).join("::");
      const detail = (failureMessages || []).join("\n").replace(/\n +at .*(node_modules|node:).*/g, "");
      write(name, status === "passed" || status === "failed" ? status : "skipped", detail.slice(0, 2000));
    }
    if (file.status === "failed" && !tests.some((test) => test.status === "failed")) {
      write(file.name, "failed", (file.message || "").slice(0, 2000));
    }
  }
}

if (runner && !process.env.RALPH_INSIDE_RUNNER) {
  process.env.RALPH_INSIDE_RUNNER = "1";
  if (runner[1] === "mocha") {
    if (!given(/^(-R|--reporter)(=|$)/)) process.argv.push("--reporter=tap");
  } else if (!given(/^--(outputFile|json)/)) {
    if (runner[1] === "vitest") process.argv.push("--reporter=default", "--reporter=json", `--outputFile.json=${report}`);
    else process.argv.push("--json", `--outputFile=${report}`);
    process.on("exit", passOn);
  }
}
