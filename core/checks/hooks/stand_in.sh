#!/bin/sh
# Put first on PATH under a program's name, to do what no variable can. It then becomes the real program.
program=${0##*/} folder=${0%/*} path=":$PATH:"
case $path in *":$folder:"*)
    path=${path%%":$folder:"*}:${path#*":$folder:"}
    path=${path#:}
    PATH=${path%:}
    ;;
esac

toolchain=
case "$program $1" in "cargo +"*) toolchain=$1 && shift ;; esac

unwanted= added=
case "$program $1" in
"cargo test") # Name every test, and go on after a failure.
    unwanted="-q --quiet --format=terse --no-fail-fast" added=--no-fail-fast
    ;;
"cargo clippy") unwanted="--fix --allow-dirty --allow-staged --allow-no-vcs --broken-code" ;;
"cargo fmt") unwanted=--check added=--check ;;
"ctest "*) unwanted="-Q --quiet --stop-on-failure" ;;
"go test") unwanted=-failfast ;;
python* | "pytest "*) # Keep our hook when the command sets a PYTHONPATH of its own.
    export PYTHONPATH="${folder%/*}/python${PYTHONPATH:+:$PYTHONPATH}"
    ;;
"ruff "* | "uvx "* | *" run") exec /bin/sh "${folder%/*}/no_fix.sh" "$program" "$@" ;;
esac

if [ -n "$unwanted" ]; then
    for argument; do
        shift
        for option in $unwanted; do
            [ "$argument" = "$option" ] && continue 2
        done
        set -- "$@" "$argument"
    done
fi
if [ -n "$added" ]; then
    subcommand=$1 && shift
    set -- "$subcommand" "$added" "$@"
fi
exec "$program" ${toolchain:+"$toolchain"} "$@"
