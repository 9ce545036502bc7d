#!/bin/sh
# Stands in for cargo, which has no variable to make `cargo test` name every test and go on after a failure.
PATH=$(printf %s "$PATH" | tr : '\n' | grep -vxF "${0%/*}" | paste -sd: -)
if [ "$1" = test ]; then
    shift
    for argument; do
        shift
        case $argument in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$argument" ;; esac
    done
    set -- test --no-fail-fast "$@"
fi
exec cargo "$@"
