"""Small language models with random weights, saved as checkpoints."""

import numpy as np
import torch
import transformers

VOCABULARY = 300
_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
_LLAMA = {"intermediate_size": 96, "num_key_value_heads": 2, "max_position_embeddings": 700}
_MIXED = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}

# What sets each apart is in its settings, or in the comment.
ARCHITECTURES = {
    "llama": _LLAMA | {"tie_word_embeddings": True},
    "mistral": _LLAMA | {"sliding_window": 20},
    "qwen3": _LLAMA | {"head_dim": 32},  # Norms on queries and keys.
    "gemma2": _LLAMA
    | _MIXED
    | {"head_dim": 16, "attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    "phi": _LLAMA | {"partial_rotary_factor": 0.5},
    "gpt2": {},  # Learnt positions.
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 32, "init_std": 0.2},
    "bloom": {},  # ALiBi.
    "falcon": {"multi_query": True},
    "gptj": {"rotary_dim": 8},  # It rotates neighbours.
    "mixtral": _LLAMA | {"num_local_experts": 4},
    "gpt_oss": _LLAMA
    | _MIXED
    | {"head_dim": 16, "num_local_experts": 4, "num_experts_per_tok": 2},  # Sinks.
}
MORE_ARCHITECTURES = {
    "qwen2": _LLAMA,
    "qwen2_moe": _LLAMA | _EXPERTS | {"shared_expert_intermediate_size": 32},
    "qwen3_moe": _LLAMA | _EXPERTS,
    "gemma": _LLAMA | {"head_dim": 16},
    "gemma3_text": _LLAMA | _MIXED | {"head_dim": 16},
    "phi3": _LLAMA
    | {
        "original_max_position_embeddings": 190,
        "rope_parameters": {
            "rope_type": "longrope",
            "rope_theta": 1e4,
            "short_factor": [1.5] * 8,
            "long_factor": [2.0] * 8,
        },
    },
    "phimoe": _LLAMA | {"num_local_experts": 4},
    "gpt_neox": {"intermediate_size": 96},
    "gpt_neo": {
        "num_layers": 2,
        "max_position_embeddings": 200,
        "attention_types": [[["global", "local"], 1]],
        "window_size": 20,
    },
    "gpt_bigcode": {},
    "codegen": {"rotary_dim": 8},
    "mpt": {},
    "xglm": {"ffn_dim": 96},
    "biogpt": {"intermediate_size": 96},
    "stablelm": _LLAMA,
    "starcoder2": _LLAMA | {"sliding_window": 20},
    "olmo": _LLAMA | {"clip_qkv": 1.0},
    "olmo2": _LLAMA,
    "olmoe": _LLAMA | {"num_experts": 4, "num_experts_per_tok": 2},
    "granite": _LLAMA,
    "granitemoe": _LLAMA | {"num_local_experts": 4},
    "cohere": _LLAMA,
    "cohere2": _LLAMA | _MIXED,
    "glm4": _LLAMA | {"head_dim": 16},
    "smollm3": _LLAMA,
    "persimmon": {"intermediate_size": 96},
    "nemotron": _LLAMA,
    "exaone4": _LLAMA | _MIXED,
    "deepseek_v3": _LLAMA
    | {
        "num_key_value_heads": 4,
        "n_routed_experts": 4,
        "num_experts_per_tok": 2,
        "n_group": 2,
        "topk_group": 1,
        "moe_intermediate_size": 32,
        "first_k_dense_replace": 1,
        "kv_lora_rank": 16,
        "q_lora_rank": 16,
        "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 16,
        "v_head_dim": 12,
    },
}


def save(name, folder, **settings):
    """Gives the model, with the attention that defines it."""
    own = (ARCHITECTURES | MORE_ARCHITECTURES).get(name, {})
    config = transformers.AutoConfig.for_model(name, **_COMMON | own | settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    model.save_pretrained(folder)
    return model.eval().requires_grad_(False)


def some_tokens(count):
    return np.random.default_rng(count).integers(3, VOCABULARY, count).tolist()


def logits_of(model, tokens):
    return model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()
