"""The `generation` suite: a language model in 4 bits, against llama.cpp and ONNX Runtime GenAI."""
