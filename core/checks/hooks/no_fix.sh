#!/bin/sh
# Runs the command in its arguments. If that is ruff, or starts it as `uv run ruff` does, ruff only reports.
# What a test starts is that test's own business.
if [ -n "$PYTEST_CURRENT_TEST$RALPH_INSIDE_RUNNER" ] || [ -z "$RALPH_TEST_RESULTS" ]; then exec "$@"; fi
case " $* " in *" - "* | *" --stdin-filename"* | *" --diff "*) exec "$@" ;; esac # These write no file.

state=before
for argument; do
    shift
    case "$state $argument" in
    "before ruff" | "before ruff@"* | "before "*/ruff) state=ruff ;;
    "ruff check")
        state=check
        set -- "$@" check --no-fix --no-fix-only
        continue
        ;;
    "ruff format")
        state=format
        set -- "$@" format --check
        continue
        ;;
    "check --fix" | "check --fix-only" | "check --no-fix" | "check --no-fix-only" | "check --add-noqa") continue ;;
    "ruff --fix" | "format --check") continue ;;
    esac
    set -- "$@" "$argument"
done
exec "$@"
