import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchmedieval.config.loading import load_config
from torchmedieval.config.settings import FeatureConfig, NamedFeature
from torchmedieval.errors import InputError
from torchmedieval.features import named
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.formats.arrays import from_strings


def values(texts, **feature):
    featuriser = Featuriser(FeatureConfig({"feature": NamedFeature(**feature)}))
    return featuriser.transform(pa.table({"text": from_strings(texts)}))[0][:, 0].tolist()


def test_the_posts_features_count_whole_words_in_any_case():
    texts = ["SUSO, _yuso_ y suso; susodicho", "Fútbol, fu\u0301tbol e internet", ""]
    featuriser = Featuriser(load_config("post").features)
    x, n_words = featuriser.transform(pa.table({"text": from_strings(texts)}))
    assert x.tolist() == [[3, 0], [0, 1], [0, 0]]
    assert n_words.tolist() == [5, 4, 0]


@pytest.mark.parametrize(
    ("measure", "expected"),
    [("count", 2), ("presence", 1), ("rate", 500), ("log_rate", np.log(501))],
)
def test_measures(measure, expected):
    assert values(["non, non, dixo el", ""], words=["non"], measure=measure) == [expected, 0]


def test_a_pattern_counts_words_and_sees_accents():
    assert values(["Cabeça, coraçonçillo, caza"], pattern="ç") == [2]
    assert values(["más mas Más"], pattern="^más$") == [2]
    assert values(["fazer, Fazedes, refazer"], pattern=r"\bfaz\w+") == [2]


def test_a_phrase_does_not_cross_from_one_text_to_the_next():
    assert values(["por ende, Por\nende; por", "ende por", "por"], words=["por ende"]) == [2, 0, 0]


@given(st.lists(st.text("abc ,", max_size=40), min_size=1, max_size=4))
def test_counts_match_a_regular_expression(texts):
    expected = [len(re.findall(r"\b(?:\w*ab\w*|c)\b", text)) for text in texts]
    assert values(texts, words=["c"], pattern="ab") == expected


PIECES = r"""a b ç A . ^ $ \b \B \A \Z \w \W \d \D \S [^a] [ab] [\b-1] [\s] \n \x0a a* .+ b?
| (a|$) (?=a) (?!a) (?!.) (?<=a) (?<!\w) (?<![^a]) (?s:.) (?-m:^) (.)\1 \\ ,"""


@settings(max_examples=500)
@given(
    st.sampled_from(["", "", "", "(?s)", "(?a)", "(?x)"]),
    st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=4),
    st.lists(st.text("abç1ж", min_size=1, max_size=3) | st.just(","), min_size=1, max_size=8),
)
def test_any_pattern_sees_each_word_alone(flags, pieces, words):
    pattern = flags + "".join(pieces)
    expected = [bool(re.search(pattern, word, re.IGNORECASE)) for word in words]
    assert values(words, pattern=pattern) == expected


def test_words_that_share_a_slot_of_the_memory_keep_their_own_matches(monkeypatch):
    monkeypatch.setattr(named, "MEMORY_BITS", 3)
    features = named.NamedFeatures({d: NamedFeature(pattern=d) for d in "0123456789"})

    def check(seed):
        words = np.random.default_rng(seed).integers(30, size=20).astype(str).tolist()
        counts = features.count(features.scan(from_strings(words)))
        return counts.tolist() == [[d in word for d in "0123456789"] for word in words]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(200)))


def test_a_table_of_counts_gives_what_its_texts_would():
    featuriser = Featuriser(FeatureConfig({"ca": NamedFeature(["ca"], measure="log_rate")}))
    from_text, _ = featuriser.transform(pa.table({"text": from_strings(["ca non ca es"])}))
    from_counts, _ = featuriser.transform(pa.table({"ca": [2.0], "n_words": [4.0]}))
    assert from_text == from_counts
    with pytest.raises(InputError, match="negative"):
        featuriser.transform(pa.table({"ca": [-2.0], "n_words": [4.0]}))
