"""Text from a Generator and from `cinter generate`, on a small model with random weights."""

import json
import os
import shutil
import signal
import subprocess
import sys

import cinter
import command
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from tiny_decoders import VOCABULARY, logits_of, save, some_tokens

TEMPLATE = """{% for m in messages %}
    {% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}
{{ bos_token }}{{ m.role }}: {% generation %}{{ m.content | tojson }}{% endgeneration %}
{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}{{ bos_token }}assistant:{% endif %}"""
CHAT = [{"role": "user", "content": "Größe <b>?"}]


def byte_tokenizer():
    names = ["<pad>", "<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    names += [f"word{i}" for i in range(VOCABULARY - len(names))]
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({x: i for i, x in enumerate(names)}, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATE,
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a model, named ✓")
    byte_tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def theirs(folder):
    return save("llama", folder)


@pytest.fixture(scope="module")
def ours(folder, theirs):
    return cinter.Generator(folder)


@pytest.fixture
def generator(ours):
    ours.reset()
    return ours


def their_text(model, tokens, **settings):
    new = model.generate(torch.tensor([tokens]), do_sample=False, **settings)[0, len(tokens) :]
    return (
        byte_tokenizer().decode(new, skip_special_tokens=True).rstrip("\N{REPLACEMENT CHARACTER}")
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"repetition_penalty": 3.0},
        {"no_repeat_ngram_size": 1},
        {"suppress_tokens": list(range(9, 250))},
        {"eos_token_id": list(range(200, 300)), "min_new_tokens": 4},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_greedy_text_is_that_of_transformers(generator, theirs, settings):
    tokens = byte_tokenizer()("Once upon").input_ids
    new = theirs.generate(torch.tensor([tokens]), max_new_tokens=40, **settings)[0].tolist()
    text = generator.generate("Once upon", max_new_tokens=40, temperature=0, **settings)
    assert generator.tokens == new[:-1]
    # A stop token is no part of the text.
    kept = new[len(tokens) : -1 if len(new) < len(tokens) + 40 else None]
    assert text == byte_tokenizer().decode(kept, skip_special_tokens=True).rstrip(
        "\N{REPLACEMENT CHARACTER}"
    )


def test_a_chat_goes_through_the_template_and_keeps_its_cache(generator, theirs, monkeypatch):
    def rendered(messages):
        return byte_tokenizer().apply_chat_template(messages, add_generation_prompt=True)[
            "input_ids"
        ]

    generator.generate(CHAT, max_new_tokens=5)
    longer = [*CHAT, {"role": "assistant", "content": "Other words"}, *CHAT]
    appended, append = [], generator._decoder.append
    monkeypatch.setattr(generator._decoder, "append", lambda x: appended.append(x) or append(x))
    assert generator.generate(longer, max_new_tokens=20) == their_text(
        theirs, rendered(longer), max_new_tokens=20
    )
    assert appended[0] == rendered(longer)[len(rendered(CHAT)) :]


def test_text_arrives_in_whole_characters(generator):
    text = "naïve 😀 日本語"
    assert list(generator._tokenizer.decode(byte_tokenizer()(text).input_ids, [])) == list(text)
    assert list(generator._tokenizer.decode(byte_tokenizer()("a😀").input_ids[:-1], [])) == ["a"]


def test_sampling_follows_the_seed_and_the_distribution_of_transformers(generator, theirs):
    texts = [
        generator.generate("a", temperature=2, seed=seed, max_new_tokens=20) for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]
    assert generator.generate("a", top_k=1, max_new_tokens=9) == generator.generate(
        "a", max_new_tokens=9
    )

    logits = logits_of(theirs, [5])[0]
    scores = torch.tensor(logits)[None]
    for warper in (
        transformers.TemperatureLogitsWarper(0.7),
        transformers.TopKLogitsWarper(20),
        transformers.TopPLogitsWarper(0.8),
        transformers.MinPLogitsWarper(0.1),
    ):
        scores = warper(None, scores)
    settings = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0.1, "seed": 0}
    sampler = cinter._generate.sampling.Sampler.of({}, settings)
    counts = np.bincount(
        [sampler.choose(logits, [5], 0) for _ in range(4000)], minlength=VOCABULARY
    )
    np.testing.assert_array_equal(counts > 0, scores[0].isfinite())
    np.testing.assert_allclose(counts / 4000, scores.softmax(1)[0], atol=0.03)


def test_a_long_prompt_runs_in_pieces_up_to_the_context(generator, theirs):
    tokens = some_tokens(700)
    generator.logits(tokens[:600])
    with pytest.raises(cinter.Error, match="701 tokens don't fit in the model's context of 700"):
        generator.logits(tokens[599:])
    np.testing.assert_allclose(
        generator.logits(tokens[600:]), logits_of(theirs, tokens)[-1], 0, 1e-4
    )
    generator.generate("x" * 690, min_new_tokens=99)
    assert len(generator.tokens) == 700


def test_an_interrupted_prompt_appends_nothing(generator, theirs, monkeypatch):
    tokens, session = some_tokens(600), generator._decoder._session
    generator.logits(tokens[:10])

    class Interrupted:
        def run(self, feeds):
            session.run(feeds)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(generator._decoder, "_session", Interrupted())
        with pytest.raises(KeyboardInterrupt):
            generator.logits(tokens[10:])
    np.testing.assert_allclose(
        generator.logits([7]), logits_of(theirs, [*tokens[:10], 7])[-1], 0, 1e-4
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.logits([]), "no tokens"),
        (lambda g: g.logits([-1]), "no token -1: the vocabulary has 300"),
        (lambda g: g.logits([0.5]), "a sequence of ints"),
        (lambda g: g.stream("x" * 701), "701 tokens don't fit"),
        (lambda g: g.stream("\udc80"), "no valid text"),
        (lambda g: g.stream([1, 2]), "a prompt is a str"),
        (lambda g: g.stream([{"role": "tool", "content": ""}]), "refuses the messages: no tools"),
        (lambda g: g.stream("a", temperature=-1), "temperature: expected a number of 0 or more"),
        (lambda g: g.stream("a", beams=2), "no setting 'beams'"),
        (lambda g: g.encode([1]), "no encoder"),
        (lambda _: cinter.Generator("./gone"), "no such folder"),
        (lambda _: cinter.Generator(".", precision="i3"), "no precision 'i3'"),
    ],
)
def test_bad_input_is_refused(generator, call, message):
    with pytest.raises(cinter.Error, match=message):
        call(generator)


def test_a_second_start_needs_neither_pytorch_nor_transformers(folder, generator):
    code = f"""
        import sys, cinter
        sys.modules["torch"] = sys.modules["transformers"] = None
        print(ascii(cinter.Generator(sys.argv[1]).generate({CHAT!a}, max_new_tokens=9)))
    """
    assert command.python(code, folder).strip() == ascii(generator.generate(CHAT, max_new_tokens=9))


def test_new_weights_and_defaults_are_seen_and_four_bits_stay_close(folder, theirs, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    tokens = some_tokens(30)
    cinter.Generator(tmp_path, precision="i4")
    model = save("llama", tmp_path, initializer_range=0.02, num_hidden_layers=1)
    (tmp_path / "generation_config.json").write_text(json.dumps({"max_new_tokens": 3}), "utf-8-sig")
    generator, expected = cinter.Generator(tmp_path, precision="i4"), logits_of(model, tokens)[-1]
    assert (generator.logits(tokens) - expected).std() < 0.1 * expected.std()
    generator.generate("ab")
    assert len(generator.tokens) == 4


def test_a_damaged_entry_is_made_again(folder, generator):
    expected = generator.logits([5, 6])
    entries = cinter._core.cache_folder("models").glob("*/tokenizer.json")
    for entry in entries:
        if "word7" in entry.read_text():
            os.truncate(entry.parent / "step" / "weights.safetensors", 100)
    np.testing.assert_array_equal(cinter.Generator(folder).logits([5, 6]), expected)


def test_the_command_continues_a_prompt_and_chats(folder, generator):
    done = command.start("generate", folder, "--prompt", "Once", "--max-new-tokens", 20)
    assert (done.returncode, done.stdout) == (
        0,
        generator.generate("Once", max_new_tokens=20).replace("\r", "\n") + "\n",
    )
    assert "tokens/s" in done.stderr
    refused = command.start("generate", folder, "--top-p", 3)
    assert (refused.returncode, refused.stderr) == (
        2,
        "error: top_p: expected a number from 0 to 1, got 3.0\n",
    )

    line = [sys.executable, "-m", "cinter", "generate", folder, "--max-new-tokens", "20"]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as chat:
        chat.stdin.write(f"{CHAT[0]['content']}\r\n".encode())
        chat.stdin.flush()
        expected = f"{generator.generate(CHAT, max_new_tokens=20)}\n".encode()
        assert chat.stdout.read(len(expected)) == expected
        chat.send_signal(signal.SIGINT)
        assert chat.wait() == 130
        assert b"Traceback" not in chat.stderr.read()


def test_settings_at_their_ends(ours, folder):
    assert ours.generate("a", max_new_tokens=0) == ""
    assert next(ours.stream("a", max_new_tokens=10**30)) == next(ours.stream("a"))
    for temperature in 0, 1:
        with pytest.raises(cinter.Error, match="leave no token"):
            ours.generate("a", suppress_tokens=range(VOCABULARY), temperature=temperature)
    with pytest.raises(cinter.Error, match="'outputs' is not for a generator"):
        cinter.Generator(folder, outputs=["logits"])
