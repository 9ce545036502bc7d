// Makes mocha report every test beside its own reporter, under the titles that its TAP reporter gives.
const { write, writeTap, detail } = require("./node_results.cjs");

// Mocha exits with its number of failures, and a shell's codes from 126 up mean other things.
const MAX_EXIT_CODE = 125;

function tapOf({ status, title, error }, index) {
  const line = `${index + 1} ${title.replace(/#/g, "").split("\n")[0]}`;
  if (status === "fail") return `not ok ${line}\n${detail(error).replace(/^/gm, "  # ")}`;
  return status === "pending" ? `ok ${line} # SKIP` : `ok ${line}`;
}

function record(runner, isParallel) {
  const results = [];
  for (const status of ["pass", "fail", "pending"]) {
    runner.on(status, (test, error) => results.push({ status, error, title: test.fullTitle(), file: test.file || "" }));
  }
  // Not at the run's end: a test can still fail after it, or end the process before it.
  process.on("exit", () => {
    if (isParallel) results.sort((one, other) => one.file.localeCompare(other.file));
    writeTap([`1..${results.length}`, ...results.map(tapOf)].join("\n"));
  });
}

function reportLoadErrors(Mocha) {
  const { loadFiles, loadFilesAsync } = Mocha.prototype;
  const watch = (mocha) => {
    let file;
    mocha.suite.on("pre-require", (_, name) => (file = name));
    return (error) => {
      if (file && !process.env.RALPH_INSIDE_RUNNER) write([{ unloaded: file, error: detail(error) }]);
      throw error;
    };
  };
  Mocha.prototype.loadFiles = function (...options) {
    const report = watch(this);
    try {
      return loadFiles.apply(this, options);
    } catch (error) {
      return report(error);
    }
  };
  if (!loadFilesAsync) return;
  Mocha.prototype.loadFilesAsync = function (...options) {
    const report = watch(this);
    return loadFilesAsync.apply(this, options).catch(report);
  };
}

module.exports = (Mocha) => {
  const { run } = Mocha.prototype;
  const { bail } = Mocha.Suite.prototype;
  reportLoadErrors(Mocha);

  Mocha.Suite.prototype.bail = function (...value) {
    return process.env.RALPH_INSIDE_RUNNER || !value.length ? bail.apply(this, value) : bail.call(this, false);
  };

  Mocha.prototype.run = function (done) {
    if (process.env.RALPH_INSIDE_RUNNER) return run.call(this, done);
    const Reporter = this._reporter;
    const isParallel = this.options.parallel;
    this.options.bail = false;
    // The reporter is made after the files are loaded and before the first event.
    this._reporter = new Proxy(Reporter, {
      construct(_, [runner, ...rest]) {
        process.env.RALPH_INSIDE_RUNNER = "1";
        record(runner, isParallel);
        return new Reporter(runner, ...rest);
      },
    });
    return run.call(this, (failures) => {
      this._reporter = Reporter;
      delete process.env.RALPH_INSIDE_RUNNER;
      if (done) done(Math.min(failures, MAX_EXIT_CODE));
    });
  };
};
