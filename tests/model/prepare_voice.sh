#!/bin/sh
# Converts the smallest Whisper model for faster-whisper, into whisper-tiny in the folder given. Needs Python.
set -eu
mkdir -p "$1"
cd "$1"
[ ! -d whisper-tiny ] || exit 0

"${PYTHON:-python3}" -m venv converter
converter/bin/pip install -q --no-compile ctranslate2 torch==2.13.0 transformers
converter/bin/ct2-transformers-converter --model openai/whisper-tiny --output_dir whisper-partial --force \
    --copy_files tokenizer.json preprocessor_config.json
mv whisper-partial whisper-tiny
rm -r converter
