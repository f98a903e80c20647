import io
import json
import zipfile

import numpy as np
import pytest

from gearwarden.models.bundle.file import decode_bundle, encode_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.pipeline import Pipeline
from support.machines import PLANT, signal, trained_on


@pytest.fixture(scope="module")
def members(model):
    with zipfile.ZipFile(io.BytesIO(encode_bundle(model))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def edited(members, change):
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    return packed(members | {"manifest.json": json.dumps(manifest).encode()})


def test_the_same_input_gives_the_same_bundle(model, tmp_path):
    assert encode_bundle(trained_on(PLANT[0], tmp_path)) == encode_bundle(model)


def test_a_loaded_model_scores_as_the_trained_one(model, watch):
    samples = signal(PLANT[0], 5)
    assert watch(decode_bundle(encode_bundle(model), "m"), samples) == watch(model, samples)


def test_wrong_answers_to_the_test_vectors_are_refused(members):
    data = edited(members, lambda manifest: manifest["model"]["novelty"]["osvm"].update(gamma=3.0))
    with pytest.raises(InputError, match=r"m\.gwm.*test vectors"):
        decode_bundle(data, "m.gwm")


def test_a_later_format_is_refused_by_name(members):
    with pytest.raises(InputError, match="format 3"):
        decode_bundle(edited(members, lambda manifest: manifest.update(format=3)), "m")


def test_pickles_and_oversized_files_are_refused(members):
    with pytest.raises(InputError, match="header"):
        decode_bundle(packed(members | {"1.npy": npy(np.array([{}], object))}), "m")
    with pytest.raises(InputError, match="64,000,000"):
        decode_bundle(packed(members | {"1.npy": bytes(65_000_000)}), "m")


def leaves(node):
    for key in node if isinstance(node, dict) else range(min(3, len(node))):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from leaves(node[key])


def damaged(members, random):
    kind = random.integers(4)
    if kind == 0:
        data = bytearray(packed(members))
        for place in random.integers(-2000, 2000, 3):
            data[place] = random.integers(256)
        return bytes(data[: random.choice([len(data), random.integers(len(data))])])
    if kind == 1:
        odd = [None, -1, 0, 1e300, 10**30, "", "0.npy", [], {}, True, 1e-300, [0, 0]]

        def change(manifest):
            places = list(leaves(manifest))
            node, key = places[random.integers(len(places))]
            node[key] = odd[random.integers(len(odd))]

        return edited(members, change)
    name = f"{random.integers(len(members) - 1)}.npy"
    array = np.load(io.BytesIO(members[name]))
    if kind == 2:
        array = [array[:-1], array[..., :1], array[None], array.astype("f2")][random.integers(4)]
    elif array.size:
        wild = [-1, -(2**31), 2**31 - 1] if array.dtype.kind == "i" else [np.nan, 1e38, -1e38, 0]
        array.flat[random.integers(array.size)] = random.choice(wild)
    return packed(members | {name: npy(np.ascontiguousarray(array))})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("change", [100, 1, -100])
def test_altered_ceilings_are_refused(members, change):
    name = json.loads(members["manifest.json"])["model"]["baseline"]["ceiling"]
    altered = members | {name: npy(np.load(io.BytesIO(members[name])) + change)}
    with pytest.raises(InputError, match="cannot be used"):
        decode_bundle(packed(altered), "m")
    if abs(change) > 1:
        with pytest.raises(InputError, match="ceilings"):
            decode_bundle(packed(without_digest(altered)), "m")


def without_digest(members):
    """As format 1, which had none, so that the checks behind it are reached."""
    manifest = json.loads(members["manifest.json"]) | {"format": 1}
    kept = {name: data for name, data in members.items() if name != "sha256"}
    return kept | {"manifest.json": json.dumps(manifest).encode()}


def test_a_damaged_bundle_is_refused_or_runs(members):
    members = without_digest(members)
    random, samples, refused = np.random.default_rng(0), signal(PLANT[0], 3), 0
    for _ in range(400):
        try:
            model = decode_bundle(damaged(members, random), "m")
            Pipeline(model.machine, model, 4096, origin="fuzz").feed(samples)
        except InputError:
            refused += 1
    assert refused > 200
