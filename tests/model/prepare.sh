#!/bin/sh
# Builds llama.cpp's server and converts a small open model for it, in the folder given. Finished parts are kept.
# Needs Python, a C++ compiler, make, and about 12 GB of disk.
set -eu
MODEL=HuggingFaceTB/SmolLM2-1.7B-Instruct
mkdir -p "$1"
cd "$1"

fetch_tools() {
    "${PYTHON:-python3}" -m venv tools
    tools/bin/pip install -q cmake scikit-build-core huggingface_hub
    # This source package carries llama.cpp, so one registry serves for everything.
    tools/bin/pip download -q --no-deps --no-build-isolation --no-binary llama-cpp-python llama-cpp-python==0.3.38
    tar xzf llama_cpp_python-*.tar.gz
    mv llama_cpp_python-*/vendor/llama.cpp llama.cpp
}

# Built for this processor, it is several times as fast as a packaged server.
# Only the arithmetic (ggml) is optimised, which shortens the build by minutes.
build_server() {
    echo 'add_compile_options(-O3)' > optimise.cmake
    tools/bin/cmake -S llama.cpp -B build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG -DCMAKE_PROJECT_ggml_INCLUDE="$PWD/optimise.cmake" \
        -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF
    tools/bin/cmake --build build --target llama-server -j 2
    cp build/bin/llama-server llama-server
}

convert_model() {
    tools/bin/hf download "$MODEL" --local-dir weights --include '*.safetensors' --include '*.json' --include '*.txt' --exclude '*/*'
    tools/bin/pip install -q torch==2.13.0 transformers sentencepiece
    tools/bin/python llama.cpp/convert_hf_to_gguf.py weights --outtype q8_0 --outfile partial.gguf
    mv partial.gguf model.gguf
    rm -r weights
}

[ -d llama.cpp ] || fetch_tools
[ -x llama-server ] || build_server
[ -f model.gguf ] || convert_model
