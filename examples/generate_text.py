"""Continue a prompt with a pretrained GPT-2, taking the likeliest token at each step.

The default model is Hugging Face's DistilGPT2 (Apache 2.0), a download of 350 MB.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import symgrad
import symgrad.tensor as st

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
parser.add_argument("--model", default="distilbert/distilgpt2", help="a model's name, or a folder")
parser.add_argument("--tokens", type=int, default=30, help="the most tokens to add")
options = parser.parse_args()


def fetch(name):
    folder = Path(options.model)
    return str(folder / name) if folder.is_dir() else hf_hub_download(options.model, name)


config = json.loads(Path(fetch("config.json")).read_text())
tokenizer = Tokenizer.from_file(fetch("tokenizer.json")).compile()
prompt = list(tokenizer.encode(options.prompt).ids)
if not prompt or options.tokens < 1:
    parser.error("give a prompt, and add at least one token")
if len(prompt) + options.tokens > config["n_positions"]:
    parser.error(f"the prompt and the added tokens must fit in {config['n_positions']} positions")

weights = {
    name.removeprefix("transformer."): symgrad.shared(value, shape=value.shape, borrow=True)
    for name, value in load_file(fetch("model.safetensors")).items()
}
heads, width = config["n_head"], config["n_embd"]
head_width = width // heads


def linear(x, name):
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def normalize(x, name):
    scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return st.nnet.layer_norm(x, scale, bias, eps=config["layer_norm_epsilon"])


# A call reads only the new tokens. The keys and values of the earlier ones stay in caches.
tokens, start = st.lvector("tokens"), symgrad.shared(np.int64(0))
end = start + tokens.shape[0]
positions = st.arange(start, end)
updates = {start: end}


def append_to_cache(rows):
    shape = (heads, None, head_width)
    cache = symgrad.shared(np.zeros((heads, 0, head_width), rows.dtype), shape=shape)
    updates[cache] = st.concatenate([cache, rows], axis=1)
    return updates[cache]


def attend(x, name):
    parts = linear(x, f"{name}.c_attn").reshape((-1, 3, heads, head_width))
    queries, keys, values = parts.transpose(1, 2, 0, 3)
    scores = queries @ append_to_cache(keys).transpose(0, 2, 1) / head_width**0.5
    scores = st.where(st.arange(end) <= positions[:, None], scores, -np.inf)
    mixed = st.nnet.softmax(scores) @ append_to_cache(values)
    return linear(mixed.transpose(1, 0, 2).reshape((-1, width)), f"{name}.c_proj")


x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
for layer in range(config["n_layer"]):
    x = x + attend(normalize(x, f"h.{layer}.ln_1"), f"h.{layer}.attn")
    hidden = linear(normalize(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
    x = x + linear(st.nnet.gelu(hidden, approximate=True), f"h.{layer}.mlp.c_proj")
logits = weights["wte.weight"] @ normalize(x[-1], "ln_f")
outputs = [logits.argmax(), st.nnet.log_softmax(logits).max()]
predict = symgrad.function([tokens], outputs, updates=updates)

added, total = [], 0.0
while len(added) < options.tokens and config["eos_token_id"] not in added:
    token, log_probability = predict(added[-1:] or prompt)
    added.append(int(token))
    total += float(log_probability)

print(tokenizer.decode(prompt + added))
print(f"log-probability of the {len(added)} added tokens: {total:.5f}")
