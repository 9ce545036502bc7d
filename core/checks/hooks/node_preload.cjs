// Runs at the start of every Node program. Test runners and linters take no such orders from the environment.
const Module = require("module");

const script = process.argv[1] || "";
const inPackage = /.*\/node_modules\/((?:@[^/]+\/)?[^./][^/]*)\/(?!.*node_modules\/)/.exec(script);
const fileName = script.replace(/.*\/|\.[cm]?js$/g, "");
const program = inPackage ? inPackage[1] : fileName;
const LINTERS = /^(eslint|xo|(semi|ts-)?standard|stylelint|tslint|oxlint|(@biomejs\/)?biome)$/;

const given = (option) => process.argv.slice(2).some((argument) => option.test(argument));

function add(...options) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
}

// Also drops the argument after the option, if it matches `value`.
function drop(option, value) {
  for (let index = process.argv.length - 1; index > 1; index--) {
    const [argument, next] = process.argv.slice(index);
    const hasValue = value && next !== undefined && !argument.includes("=") && value.test(next);
    if (option.test(argument)) process.argv.splice(index, hasValue ? 2 : 1);
  }
}

function prepareJest() {
  drop(/^(-b|--bail)(=|$)/, /^(\d+|true|false)$/);
  drop(/^--testResultsProcessor(=|$)/, /./);
  add("--bail=0", `--testResultsProcessor=${__dirname}/node_jest.cjs`);
}

function prepareVitest() {
  if (!given(/^--reporter(=|$)/)) add("--reporter=default");
  add(`--reporter=${__dirname}/node_vitest.cjs`);
  // Old versions refuse an option that they do not know.
  if (given(/^--bail(=|$)/)) {
    drop(/^--bail(=|$)/, /^\d+$/);
    add("--bail=0");
  }
}

function prepareAva() {
  drop(/^--fail-fast$/);
  add("--no-fail-fast");
  require("./node_ava.cjs")();
}

// Many programs start mocha, so it is known by its library and not by the script's name.
function awaitMocha() {
  const load = Module.prototype.load;
  Module.prototype.load = function (file) {
    const loaded = load.apply(this, arguments);
    if (/\/lib\/mocha\.c?js$/.test(file) && this.exports.Runner) require("./node_mocha.cjs")(this.exports);
    return loaded;
  };
}

function turnFixingOff() {
  if (LINTERS.test(program) || process.argv[2] === "lint") {
    drop(/^--fix-type(=|$)/, /./);
    drop(/^--(fix|write|apply|apply-unsafe|unsafe)(=|$)/, /^(true|strict|lax)$/);
  } else if (program === "prettier" && given(/^(-w|--write)$/)) {
    drop(/^(-w|--write)$/);
    if (!given(/^(-l|--list-different|-c|--check)$/)) add("--check");
  }
}

function runEveryPackage() {
  if (program === "pnpm") process.env.npm_config_bail = "false";
  if (program === "lerna" && process.argv[2] === "run" && !given(/^--(no-)?bail/)) add("--no-bail");
}

function runnerPreparation() {
  if (fileName === "jest" || /\/react-scripts\/scripts\/test(\.js)?$/.test(script)) return prepareJest;
  if (fileName === "vitest") return prepareVitest;
  return program === "ava" ? prepareAva : undefined;
}

// What a test starts is that test's own business.
if (!process.env.RALPH_INSIDE_RUNNER) {
  const prepare = runnerPreparation();
  if (prepare) {
    process.env.RALPH_INSIDE_RUNNER = "1";
    prepare();
  } else if (!process.env.NODE_TEST_CONTEXT && !process.env.PYTEST_CURRENT_TEST) {
    awaitMocha();
    turnFixingOff();
    runEveryPackage();
  }
}
