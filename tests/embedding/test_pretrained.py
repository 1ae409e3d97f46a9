"""The default models themselves, which are downloaded once. Skipped without the extra `afield[embed]`."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import afield
from afield.messages import gather_messages

pytestmark = pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs afield[embed]")


def nearest(table):
    features = table.select_dtypes("float32").to_numpy()
    return (features @ features.T - 2 * np.eye(len(features))).argmax(axis=1).tolist()


def test_photos_of_one_shape_are_nearest_despite_their_colours(tmp_path):
    for position, (shape, colour) in enumerate((s, c) for s in ("ellipse", "rectangle") for c in ("red", "blue")):
        image = Image.new("RGB", (120, 100 + position), "white")
        getattr(ImageDraw.Draw(image), shape)((30, 20, 90, 80), fill=colour)
        image.save(tmp_path / f"{position}.png")
    assert nearest(afield.embed(tmp_path)) == [1, 0, 3, 2]


def test_texts_of_one_meaning_are_nearest_whatever_shares_their_batch():
    texts = ["The puppy barked.", "A dog made a lot of noise all night.", "Shares fell.", "The stock market dropped."]
    alone = afield.embed(pd.DataFrame({"text": texts}), text="text", batch_size=1)
    assert nearest(alone) == [1, 0, 3, 2]
    with gather_messages() as messages:
        padded = afield.embed(pd.DataFrame({"text": [*texts, "word " * 600]}), text="text")
    assert np.allclose(padded.iloc[:4, 1:], alone.iloc[:, 1:], atol=1e-5)
    assert "1 reached" in messages[0].text


def test_a_text_is_cut_where_the_model_says():
    start = "word " * 254  # and two tokens that mark its ends
    texts = [start, start + "puppy " * 200, start[:-5] + "puppy " * 200]
    features = afield.embed(pd.DataFrame({"text": texts}), text="text").iloc[:, 1:].to_numpy()
    assert np.allclose(features[0], features[1], atol=1e-5)
    assert not np.allclose(features[0], features[2], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"model": "."}, "Cannot load"), ({"model": "facebook/dinov2-small"}, "not a text"), ({"device": "gpu"}, "'cpu'")],
)
def test_an_unusable_model_or_device_is_bad_input(options, cause):
    with pytest.raises(afield.InputError, match=cause):
        afield.embed(pd.DataFrame({"text": ["a"]}), text="text", **options)


@pytest.mark.parametrize("family", ["resnet", "clip"])
def test_other_kinds_of_model_load_from_a_folder(tmp_path, family):
    import transformers

    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    configs = {
        "resnet": transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]),
        "clip": transformers.CLIPConfig(text_config=tiny, vision_config=tiny),
    }
    transformers.set_seed(0)
    transformers.AutoModel.from_config(configs[family]).save_pretrained(tmp_path / family)
    (tmp_path / family / "preprocessor_config.json").write_text('{"image_processor_type": "CLIPImageProcessor"}')
    for name, colour in [("a", "red"), ("b", "red"), ("c", "blue"), ("d", "blue")]:
        Image.new("RGB", (50, 40), colour).save(tmp_path / f"{name}.png")
    table = afield.embed(tmp_path, model=tmp_path / family)
    assert list(table.columns) == ["file", *(f"{family}_00{place}" for place in range(8))]
    assert nearest(table) == [1, 0, 3, 2]
