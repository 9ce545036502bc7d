// Appends to the file that readers/hooked.py reads.
const { appendFileSync } = require("fs");

const MAX_DETAIL = 4000;
// Set by the tools that run several packages at once, and so in no fixed order.
const CONCURRENT = [
  "PNPM_SCRIPT_SRC_DIR",
  "LERNA_PACKAGE_NAME",
  "NX_TASK_TARGET_PROJECT",
  "TURBO_HASH",
  "BERRY_BIN_FOLDER",
];
const folder = process.cwd();

function write(entries) {
  appendFileSync(`${__dirname}/results`, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
}

function writeTap(tap) {
  write([{ tap, order: CONCURRENT.some((name) => process.env[name]) ? folder : "" }]);
}

// An error's text, without the stack frames of Node and of installed packages.
function detail(error) {
  const { name = "Error", message = "", stack = "" } = Object(error);
  const heading = message ? `${name}: ${message}` : String(stack ? name : error || "");
  const text = String(stack).includes(message) && stack ? String(stack) : `${heading}\n${stack || ""}`;
  const own = text.replace(/\n +at .*(node_modules|node:|<anonymous>\)|\/(node_\w+)\.cjs).*/g, "");
  return own.length > MAX_DETAIL ? `${own.slice(0, MAX_DETAIL / 2)}\n${own.slice(-MAX_DETAIL / 2)}` : own;
}

module.exports = { write, writeTap, detail };
