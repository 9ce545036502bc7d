"""A program of its own: `whisper.py MODEL RECORDING HINT` prints the words, or fails with one line."""

import sys

from faster_whisper import WhisperModel, decode_audio


def main(model: str, recording: str, hint: str) -> None:
    try:
        sound = decode_audio(recording)
    except Exception:
        sys.exit("it is not a recording that I can play")
    try:
        whisper = WhisperModel(model, device="cpu", compute_type="int8")
    except Exception as error:
        sys.exit(f"the speech model {model} (RALPH_VOICE_MODEL) did not load: {' '.join(str(error).split())}")
    # Without the filter, Whisper makes words up for silence.
    segments, _ = whisper.transcribe(sound, vad_filter=True, initial_prompt=hint)
    sys.stdout.buffer.write("".join(segment.text for segment in segments).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
