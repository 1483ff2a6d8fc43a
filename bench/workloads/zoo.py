"""Many architectures that no suite has, with seeded weights, odd sizes and batches of 1 and 8."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench.workloads.definition import Formula, Workload


def _fitted(module: nn.Module, **inputs: Tensor) -> Workload:
    """Batch norms get statistics, without which activations explode or fade over the layers."""
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.train().momentum = 1.0
    with torch.no_grad():
        module(*(torch.cat([x, torch.randn_like(x), torch.randn_like(x)]) for x in inputs.values()))
    return Workload(module, inputs)


def _timm(name: str, batch: int, height: int, width: int, **options: Any) -> Workload:
    return _fitted(timm.create_model(name, **options), images=torch.randn(batch, 3, height, width))


def _torchvision(name: str, batch: int, height: int, width: int) -> Workload:
    network = torchvision.models.get_model(name)
    return _fitted(network, images=torch.randn(batch, 3, height, width))


def _segmenter(name: str, height: int, width: int) -> Workload:
    network = torchvision.models.get_model(name, weights_backbone=None)
    module = Formula(lambda x, net: net(x)["out"], net=network)
    return _fitted(module, images=torch.randn(1, 3, height, width))


def _transformers(model: str, config: str, **settings: Any) -> nn.Module:
    """Gives the first of the model's outputs."""
    network = getattr(transformers, model)(getattr(transformers, config)(**settings))
    return Formula(lambda *inputs, net: net(*inputs)[0], net=network)


def _signal(model: str, config: str, shape: tuple[int, ...], **settings: Any) -> Workload:
    return _fitted(_transformers(model, config, **settings), x=torch.randn(shape))


def _text(model: str, config: str, batch: int, tokens: int, **settings: Any) -> Workload:
    words = 4000
    network = getattr(transformers, model)(
        getattr(transformers, config)(vocab_size=words, **settings)
    )
    module = Formula(lambda ids, mask, net: net(ids, attention_mask=mask)[0], net=network)
    ids = torch.randint(5, words, (batch, tokens))
    lengths = tokens - torch.arange(batch)[:, None] * (tokens // 16)
    return Workload(module, {"ids": ids, "mask": (torch.arange(tokens) < lengths).long()})


def _ssdlite() -> Workload:
    """Without its suppression of boxes, whose ties between seeded scores engines break apart."""

    def detect(images: Tensor, net: Any) -> Tensor:
        heads = net.head(list(net.backbone(images).values()))
        return torch.cat([heads["bbox_regression"], heads["cls_logits"].softmax(-1)], -1)

    network = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)
    return _fitted(Formula(detect, net=network), images=torch.randn(1, 3, 320, 320))


def _diffusion_unet() -> Workload:
    import diffusers

    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(64, 128, 256),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=256,
    )
    module = Formula(lambda x, step, text, unet: unet(x, step, text).sample, unet=unet)
    inputs = {"x": torch.randn(1, 4, 40, 56), "step": torch.tensor([481.0])}
    return Workload(module, inputs | {"text": torch.randn(1, 77, 256)})


def _image_decoder() -> Workload:
    import diffusers

    tiny: Any = diffusers.AutoencoderTiny()
    return Workload(tiny.decoder, {"latents": torch.randn(1, 4, 19, 27)})


def _espcn() -> Workload:
    layers = [nn.Conv2d(1, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()]
    network = nn.Sequential(*layers, nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3))
    return Workload(network, {"image": torch.rand(1, 1, 181, 243)})


def _vocoder() -> Workload:
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=256, initializer_range=0.03
    )
    return Workload(transformers.SpeechT5HifiGan(config), {"mel": torch.randn(1, 57, 80)})


def _recurrent(cell: Callable[..., nn.Module], batch: int, steps: int, **options: Any) -> Workload:
    module = Formula(lambda x, rnn: rnn(x)[0], rnn=cell(80, batch_first=True, **options))
    return Workload(module, {"x": torch.randn(batch, steps, 80)})


def _perceptron(*widths: int) -> nn.Module:
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*[layer for pair in layers for layer in pair][:-1])


def _dlrm(batch: int = 300, fields: int = 26, width: int = 32) -> Workload:
    first, second = torch.tril_indices(fields + 1, fields + 1, -1)

    def score(dense: Tensor, ids: Tensor, bottom: Any, tables: Any, top: Any) -> Tensor:
        x = bottom(dense)
        rows = torch.stack([x, *(table(ids[:, i]).sum(1) for i, table in enumerate(tables))], 1)
        return torch.sigmoid(
            top(torch.cat([x, (rows @ rows.transpose(1, 2))[:, first, second]], 1))
        )

    module = Formula(
        score,
        bottom=_perceptron(13, 256, 64, width),
        tables=nn.ModuleList(nn.Embedding(5000, width) for _ in range(fields)),
        top=_perceptron(width + len(first), 512, 256, 1),
    )
    ids = torch.randint(5000, (batch, fields, 3))
    return Workload(module, {"dense": torch.randn(batch, 13), "ids": ids})


def _deepfm(batch: int = 8, fields: int = 39, width: int = 10) -> Workload:
    def score(ids: Tensor, linear: Any, table: Any, deep: Any) -> Tensor:
        rows = table(ids) / 4
        pairs = (rows.sum(1) ** 2 - (rows**2).sum(1)).sum(1, keepdim=True) / 2
        return torch.sigmoid((linear(ids).sum(1) + pairs) / 8 + deep(rows.flatten(1)))

    module = Formula(
        score,
        linear=nn.Embedding(100_000, 1),
        table=nn.Embedding(100_000, width),
        deep=_perceptron(fields * width, 400, 400, 400, 1),
    )
    return Workload(module, {"ids": torch.randint(100_000, (batch, fields))})


_P = functools.partial
_SMALL = {"num_hidden_layers": 4, "hidden_size": 384, "num_attention_heads": 6}
_SMALL |= {"intermediate_size": 1536}

_BUILDERS: dict[str, Callable[[], Workload]] = {
    "efficientnet_b0": _P(_timm, "efficientnet_b0", 1, 224, 224),
    "efficientnet_v2": _P(_timm, "tf_efficientnetv2_b0", 1, 211, 237),
    "mobilenet_v3": _P(_timm, "mobilenetv3_large_100", 8, 161, 193),
    "mobilenet_v4": _P(_timm, "mobilenetv4_conv_small", 1, 256, 256),
    "ghostnet": _P(_timm, "ghostnet_100", 1, 224, 224),
    "shufflenet": _P(_torchvision, "shufflenet_v2_x1_0", 1, 224, 224),
    "squeezenet": _P(_torchvision, "squeezenet1_1", 8, 227, 227),
    "densenet121": _P(_timm, "densenet121", 1, 224, 224),
    "regnet": _P(_timm, "regnety_008", 1, 231, 231),
    "resnext": _P(_timm, "seresnext26d_32x4d", 1, 200, 264),
    "inception_v3": _P(_timm, "inception_v3", 1, 299, 299),
    "xception": _P(_timm, "legacy_xception", 1, 203, 203),
    "repvgg": _P(_timm, "repvgg_a0", 8, 113, 113),
    "convnext": _P(_timm, "convnext_pico", 1, 224, 288, ls_init_value=0.3),
    "poolformer": _P(_timm, "poolformer_s12", 1, 224, 224),
    "mixer": _P(_timm, "mixer_s32_224", 8, 224, 224),
    "deit": _P(_timm, "deit_tiny_patch16_224", 8, 224, 224),
    "swin": _P(_timm, "swin_tiny_patch4_window7_224", 1, 224, 224),
    "mobilevit": _P(_timm, "mobilevit_xs", 1, 256, 256),
    "levit": _P(_timm, "levit_128s", 8, 224, 224),
    "ssdlite": _ssdlite,
    "yolos": _P(
        _signal,
        "YolosForObjectDetection",
        "YolosConfig",
        (1, 3, 272, 368),
        **_SMALL,
        image_size=[272, 368],
    ),
    "segformer": _P(
        _signal, "SegformerForSemanticSegmentation", "SegformerConfig", (1, 3, 288, 416)
    ),
    "deeplab": _P(_segmenter, "deeplabv3_mobilenet_v3_large", 321, 321),
    "lraspp": _P(_segmenter, "lraspp_mobilenet_v3_large", 263, 391),
    "espcn": _espcn,
    "swin2sr": _P(
        _signal,
        "Swin2SRForImageSuperResolution",
        "Swin2SRConfig",
        (1, 3, 48, 72),
        embed_dim=60,
        depths=[2, 2],
        num_heads=[6, 6],
        upsampler="pixelshuffledirect",
    ),
    "diffusion_unet": _diffusion_unet,
    "image_decoder": _image_decoder,
    "wav2vec2": _P(_signal, "Wav2Vec2ForCTC", "Wav2Vec2Config", (1, 37_000), **_SMALL),
    "spectrogram_transformer": _P(
        _signal, "ASTForAudioClassification", "ASTConfig", (1, 300, 128), **_SMALL, max_length=300
    ),
    "vocoder": _vocoder,
    "lstm": _P(_recurrent, nn.LSTM, 1, 301, hidden_size=256, num_layers=2, bidirectional=True),
    "gru": _P(_recurrent, nn.GRU, 8, 97, hidden_size=200, num_layers=2),
    "distilbert": _P(_text, "DistilBertModel", "DistilBertConfig", 8, 37),
    "albert": _P(_text, "AlbertModel", "AlbertConfig", 1, 203, **_SMALL),
    "deberta": _P(
        _text,
        "DebertaV2Model",
        "DebertaV2Config",
        1,
        151,
        **_SMALL,
        relative_attention=True,
        position_buckets=128,
        pos_att_type=["p2c", "c2p"],
    ),
    "mobilebert": _P(
        _text, "MobileBertModel", "MobileBertConfig", 1, 99, num_hidden_layers=8, num_labels=2
    ),
    "modernbert": _P(
        _text,
        "ModernBertModel",
        "ModernBertConfig",
        1,
        411,
        **_SMALL,
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 1),
        **dict.fromkeys(["cls_token_id", "sep_token_id"], 2),
    ),
    "t5_encoder": _P(_text, "T5EncoderModel", "T5Config", 8, 45),
    "dlrm": _dlrm,
    "deepfm": _deepfm,
}


def __getattr__(name: str) -> Callable[[], Workload]:
    if name not in _BUILDERS:
        raise AttributeError(name)
    return _BUILDERS[name]
