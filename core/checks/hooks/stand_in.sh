#!/bin/sh
# Put first on PATH under a program's name, to do what no variable can. It then becomes the real program.
program=${0##*/} folder=${0%/*} path=":$PATH:"
case $path in *":$folder:"*)
    path=${path%%":$folder:"*}:${path#*":$folder:"}
    path=${path#:}
    PATH=${path%:}
    ;;
esac

case "$program $1" in
"cargo test") # Name every test, and go on after a failure.
    shift
    for argument; do
        shift
        case $argument in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$argument" ;; esac
    done
    set -- test --no-fail-fast "$@"
    ;;
python*) # Keep our hook when the command sets a PYTHONPATH of its own.
    export PYTHONPATH="${folder%/*}/python${PYTHONPATH:+:$PYTHONPATH}"
    ;;
esac
exec "$program" "$@"
