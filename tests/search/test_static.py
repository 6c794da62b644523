from importlib.metadata import distribution

import numpy as np
from safetensors.numpy import load_file

from mnemolog.projections.search.static import _WEIGHTS, token_vectors


def test_the_mapped_table_is_the_tensor_of_its_file():
    stored = load_file(distribution("wordllama").locate_file(_WEIGHTS))["embedding.weight"]
    assert np.array_equal(token_vectors().table, stored)


def test_texts_of_one_meaning_are_nearer_than_others():
    dog, puppy, tax = token_vectors().embed(["my dog barks", "the puppy is loud", "income tax"])
    assert dog @ puppy > dog @ tax + 0.2


def test_a_text_has_one_vector_whatever_its_batch():
    alone, empty = (token_vectors().embed([text]) for text in ("Huế <s>", ""))
    assert np.array_equal(token_vectors().embed(["", "Huế <s>"]), np.concatenate([empty, alone]))
    assert not empty.any()
