"""The names of the workloads. Each is a function of that name in its suite's module.

Those modules import PyTorch and this one doesn't, so a race of cached exports starts at once. The
suite `bf16` has no module: it runs files of `models` in that precision.
"""

SUITES = {
    "kernels": (
        "tan_relu_small",
        "tan_relu",
        "bias_gelu",
        "add_layernorm",
        "masked_softmax",
        "rmsnorm",
        "swiglu",
        "rope",
        "adam",
        "standardize_columns",
        "transpose_add",
        "cross_entropy",
    ),
    "dense": ("matmul_1024", "mlp", "gemv", "attention", "conv3x3"),
    "models": (
        "minilm_16",
        "minilm_128",
        "bert_base_128",
        "distilgpt2_64",
        "whisper_tiny_encoder",
        "conformer_418",
        "vit_base",
        "resnet18",
        "resnet50",
        "mobilenet_v2",
    ),
    "deployed": (
        "minilm_batch",
        "ocr_detect",
        "ocr_recognize",
        "silero_vad",
        "piper",
        "minilm_int8",
        "bert_int8",
        "resnet50_qdq",
        "mobilenet_v2_qdq",
    ),
    "bf16": ("minilm_128_bf16", "bert_base_128_bf16", "vit_base_bf16", "resnet50_bf16"),
}

# For `./dev trials zoo`.
ZOO = (
    "efficientnet_b0",
    "efficientnet_v2",
    "mobilenet_v3",
    "mobilenet_v4",
    "ghostnet",
    "shufflenet",
    "squeezenet",
    "densenet121",
    "regnet",
    "resnext",
    "inception_v3",
    "xception",
    "repvgg",
    "convnext",
    "poolformer",
    "mixer",
    "deit",
    "swin",
    "mobilevit",
    "levit",
    "ssdlite",
    "yolos",
    "segformer",
    "deeplab",
    "lraspp",
    "espcn",
    "swin2sr",
    "diffusion_unet",
    "image_decoder",
    "wav2vec2",
    "spectrogram_transformer",
    "vocoder",
    "lstm",
    "gru",
    "distilbert",
    "albert",
    "deberta",
    "mobilebert",
    "modernbert",
    "t5_encoder",
    "dlrm",
    "deepfm",
)

# The workload of `models` whose file each of these is made from.
ORIGINAL_OF = {
    "bert_int8": "bert_base_128",
    "resnet50_qdq": "resnet50",
    "mobilenet_v2_qdq": "mobilenet_v2",
    **{name: name.removesuffix("_bf16") for name in SUITES["bf16"]},
}

SUITE_OF = {name: suite for suite, names in {**SUITES, "zoo": ZOO}.items() for name in names}
