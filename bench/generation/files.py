"""Writes each engine's form of the model, and the tokens of the text, unless they are there."""

import json
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from bench.store import STORE

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FOLDER = STORE / "generation"
GGUF, GENAI, TOKENS = FOLDER / "q4_0.gguf", FOLDER / "genai", FOLDER / "tokens.json"


def _write_tokens(checkpoint: Path) -> None:
    """Chapters of Python's own manual, which every installation has."""
    from tokenizers import Tokenizer

    text = " ".join(
        " ".join(topics[name] for name in ("objects", "execmodel", "exceptions")).split()
    )
    tokens = Tokenizer.from_file(str(checkpoint / "tokenizer.json")).encode(text).ids
    TOKENS.write_text(json.dumps(tokens))


def _describe(writer: Any, config: dict[str, Any], checkpoint: Path) -> None:
    import gguf

    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary = json.loads((checkpoint / "tokenizer.json").read_text())["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def _write_gguf(checkpoint: Path) -> None:
    """Q4_0, with the embeddings in Q8_0."""
    import cinter
    import gguf

    config = json.loads((checkpoint / "config.json").read_text())
    partial = GGUF.with_suffix(".part")
    writer = gguf.GGUFWriter(partial, "llama")
    _describe(writer, config, checkpoint)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, weight in cinter.load_weights(checkpoint / "model.safetensors", dtype="f32").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, and transformers the two halves of a head.
            weight = (
                weight.reshape(-1, 2, head // 2, weight.shape[1])
                .swapaxes(1, 2)
                .reshape(weight.shape)
            )
        kinds = gguf.GGMLQuantizationType
        kind = kinds.F32 if weight.ndim == 1 else kinds.Q8_0 if "embed" in name else kinds.Q4_0
        own_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(own_name, gguf.quantize(weight, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(GGUF)


def write_missing() -> None:
    from huggingface_hub import snapshot_download

    FOLDER.mkdir(parents=True, exist_ok=True)
    checkpoint = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    _write_tokens(checkpoint)
    if not GGUF.exists():
        _write_gguf(checkpoint)
    if not (GENAI / "tokenizer.json").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run(
            [*builder, "-i", checkpoint, "-o", GENAI, *options],
            check=True,
            cwd=FOLDER,
            stdout=sys.stderr,
        )


if __name__ == "__main__":
    write_missing()
