"""Both protocols against a real llama.cpp server. The suite leaves this file out; name it to run it.

It needs `llama-server` on PATH and the `gguf` package, and downloads a model of 270 MB.
"""

import json
import subprocess
from pathlib import Path

import gguf
import httpx
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from pydantic import BaseModel

from mnemolog.projections.models.client import model_of, usage
from mnemolog.stack.servers import free_port
from tests.support.events import said
from tests.support.sites import eventually, on_home

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetched(name):
    return Path(hf_hub_download(MODEL, name))


def weights():
    raw = fetched("model.safetensors").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    for name, tensor in json.loads(raw[8:start]).items():
        if name != "__metadata__":
            assert tensor["dtype"] == "BF16"
            first, last = tensor["data_offsets"]
            halves = np.frombuffer(raw[start + first : start + last], np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])


def convert(path):
    """llama.cpp's own converter needs torch."""
    config, tokenizer, chat = (
        json.loads(fetched(f"{name}.json").read_text())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(path, "llama")
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in tokens])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_chat_template(chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in weights():
        if count := heads.get(name.split(".")[-2]):  # the two lay out rotary pairs differently
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        stored = values.astype(np.float16) if values.ndim == 2 else values
        out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    convert(path := tmp_path_factory.mktemp("model") / "model.gguf")
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --ctx-size 4096 --parallel 1 --threads 1 --offline"
    command = ["llama-server", "--model", path, *options.split()]

    def is_ready():
        assert server.poll() is None, "llama-server has ended"
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(is_ready, 120)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def section(url, protocol):
    return {
        "name": "smollm2",
        "protocol": protocol,
        "url": f"{url}/v1" if protocol == "openai" else url,
        "api_key": "dummy",
        "max_tokens": 160,
        "retries": 0,
        "timeout": "4m",
        "options": {"temperature": 0},
    }


class Capital(BaseModel):
    city: str


def test_the_server_holds_its_answer_to_the_schema_and_counts_tokens(url, new_site):
    memory = new_site(working=False, model=section(url, "openai")).open()

    async def ask(home):
        model = await model_of(home)
        return await model.ask("Name the country's capital.", {"country": "France"}, Capital)

    assert on_home(memory, ask).city
    used = on_home(memory, usage)
    assert min(used.input_tokens, used.output_tokens) > 0


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_the_server_accepts_an_extraction(url, new_site, protocol):
    """So small a model may find nothing, or ramble until it is parked. But it must be reached."""
    memory = new_site(model=section(url, protocol)).open()
    memory.append(said("I live in Hue and I love green tea."))
    memory.sync(timeout=280)
    assert on_home(memory, usage).output_tokens > 0
    assert not any("refused" in message.reason for message in memory.parked())
    print(memory.facts(user="minh"), memory.parked(), on_home(memory, usage))
