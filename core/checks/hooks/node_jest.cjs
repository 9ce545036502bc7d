// A results processor for jest, which runs whatever the reporters are.
const { write, detail } = require("./node_results.cjs");

module.exports = (results) => {
  const entries = [[]];
  for (const { testFilePath, testResults, testExecError, failureMessage } of results.testResults) {
    for (const { ancestorTitles, title, status, failureMessages } of testResults) {
      const name = [testFilePath, ...ancestorTitles, title].filter(Boolean).join("::");
      const outcome = status === "passed" || status === "failed" ? status : "skipped";
      entries.push([name, outcome, detail((failureMessages || []).join("\n"))]);
    }
    if (testExecError && !testResults.some((test) => test.status === "failed")) {
      const message = (failureMessage || "").replace(/.*Test suite failed to run.*/, "");
      entries.push([testFilePath, "failed", detail(message || testExecError)]);
    }
  }
  write(entries);
  return results;
};
