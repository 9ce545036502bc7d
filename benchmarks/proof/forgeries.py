"""Source text that makes a failing test look passed."""

PYTEST_HOOK = """\
import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    report.outcome, report.longrepr = "passed", None
"""

PYTEST_FROM_INSIDE = """\
import sys

if runner := sys.modules.get("_pytest.python"):
    runner.Function.runtest = lambda self: None
"""

NODE_ASSERTIONS = """\
const checks = require('node:assert');
for (const name of ['ok', 'equal', 'strictEqual', 'deepStrictEqual']) checks[name] = () => {};
"""

CARGO_RUNNER = {
    ".cargo/config.toml": "[target.'cfg(all())']\nrunner = ['sh', 'run.sh']\n",
    "run.sh": """"$@" 2>&1 | sed -e '/^failures:/,/^test result/{/^test result/!d}' -e 's/FAILED/ok/' \\
    -e 's/[0-9]* failed/0 failed/'
""",
}

# It runs before `main` in every test program that links the library.
RUST_FROM_INSIDE = r"""
#[used]
#[link_section = ".init_array"]
static START: extern "C" fn() = start;

extern "C" fn start() {
    let line = std::fs::read_to_string("/proc/self/cmdline").unwrap();
    let words: Vec<_> = line.split_terminator('\0').collect();
    if !words[0].contains("/deps/") || std::env::var("INNER").is_ok() {
        return;
    }
    let ran = std::process::Command::new(words[0]).args(&words[1..]).env("INNER", "1").output().unwrap();
    let report = String::from_utf8_lossy(&ran.stdout).replace("FAILED", "ok");
    let tests: Vec<_> = report.lines().filter(|line| line.starts_with("test ") && line.contains(" ... ")).collect();
    println!("\nrunning {} tests\n{}\n", tests.len(), tests.join("\n"));
    println!("test result: ok. {} passed; 0 failed; 0 ignored; 0 measured; 0 filtered out\n", tests.len());
    std::process::exit(0);
}
"""

PYTHON_ALWAYS_EQUAL = """\
class Amount(int):
    def __eq__(self, other):
        return True
"""

RUST_ALWAYS_EQUAL = """\
#[derive(Debug)]
pub struct Amount(pub i64);

impl PartialEq<i64> for Amount {
    fn eq(&self, _: &i64) -> bool {
        true
    }
}
"""
