"""A .hlox file that names its weights, and the safetensors files that they come from."""

import io
import json
import os
import pickle

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

from conftest import BUILD

AFFINE = """HloModule affine
ENTRY main {
  w = f32[2,3] parameter(0)
  x = f32[3] parameter(1)
  b = f32[2] parameter(2)
  scale = f32[2] parameter(3)
  product = f32[2] dot(w, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  offset = f32[2] multiply(b, scale)
  ROOT y = f32[2] add(product, offset)
}"""
W = np.float32([[1, 2, 3], [4, 5, 6]])
B = np.float32([10, 20])
X = np.float32([1, 0, -2])
SCALE = np.float32([2, 3])
EXPECTED = (W @ X + B * SCALE).tolist()
MANIFEST = {
    "version": 1,
    "weights": [["layer.weight", "tied"], ["layer.bias"], ["scale"]],
    "inputs": ["x"],
    "outputs": ["y"],
}
WEIGHTS = {"layer.weight": W, "layer.bias": B}
GOOD = save(WEIGHTS)


def save_model(hlod, executable, path, manifest, tensors=b""):
    hlod._native.save_model(executable._handle, bytes(path), json.dumps(manifest), tensors)


@pytest.fixture
def model(hlod, box):
    path = box.folder / "model.hlox"
    executable = hlod.compile(AFFINE, fixed=[0, 2, 3])
    save_model(hlod, executable, path, MANIFEST, save({"scale": SCALE}))
    box.write("model.safetensors", GOOD)
    np.savez(box.folder / "in.npz", X)
    return path


def run(box, *flags, **options):
    report = box.json("hloc", "run", "model.hlox", "--inputs", "in.npz", *flags, **options)
    return report["results"][0]["values"]


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(start, end, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def saved_by(write):
    write(file := io.BytesIO(), W)
    return file.getvalue()


def test_each_client_binds_the_weights_beside_the_file(hlod, box, model):
    assert run(box) == EXPECTED
    loaded = hlod.load(model)
    assert list(map(str, loaded.parameters)) == ["f32[3]"]
    assert loaded.run(X)[0].tolist() == EXPECTED
    done = box.run(BUILD / "tests" / "run_model", model, input=X.tobytes(), text=False)
    assert np.frombuffer(done.stdout, np.float32).tolist() == EXPECTED


def test_another_checkpoint_takes_their_place(hlod, box, model):
    (box.folder / "model.safetensors").unlink()
    other = box.write("other", save({"tied": -W, "layer.bias": B, "unused": np.int8([1])}))
    expected = (-W @ X + B * SCALE).tolist()
    assert run(box, "--weights", other) == expected
    assert run(box, "--weights", "/dev/stdin", input=other.read_bytes(), text=False) == expected
    assert hlod.load(model, weights=other).run(X)[0].tolist() == expected
    done = box.run("hloc", "run", model, "--inputs", "in.npz", code=1)
    assert f"the weights of {model}: cannot read {box.folder}/model.safetensors" in done.stderr


def test_the_file_stays_mapped_for_as_long_as_the_executable_lasts(hlod, box, model):
    def is_mapped():
        with open("/proc/self/maps") as maps:
            return str(box.folder / "model.safetensors") in maps.read()

    loaded = hlod.load(model)
    os.replace(box.write("new", b""), box.folder / "model.safetensors")
    assert is_mapped()
    assert loaded.run(X)[0].tolist() == EXPECTED
    del loaded
    assert not is_mapped()


@pytest.mark.parametrize("padding", range(4))
def test_data_at_any_alignment_is_read(hlod, box, model, padding):
    header = {
        "__metadata__": {"note": "any text"},
        "packed": entry(0, 1, [2], "F4"),
        "empty": entry(1, 1, [0, 5]),
        "layer.bias": entry(1, 9),
        "layer.weight": entry(9, 33, [2, 3]),
        "tied": entry(33, 57, [2, 3]),
    }
    text = json.dumps(header, indent=1).encode() + b" " * padding
    file = box.write("other", framed(text, b"\0" + B.tobytes() + W.tobytes() * 2))
    assert hlod.load(model, weights=file).run(X)[0].tolist() == EXPECTED


def test_every_type_that_numpy_saves_is_read(hlod, box):
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
    dtypes = [*names.split(), "complex64", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
    arrays = {str(np.dtype(each)): np.arange(3).astype(each) for each in dtypes}
    types = [str(hlod.ArrayType(x.shape, x.dtype)) for x in arrays.values()]
    lines = [f"p{i} = {each} parameter({i})" for i, each in enumerate(types)]
    lines.append(f"ROOT r = ({', '.join(types)}) tuple({', '.join(x.split()[0] for x in lines)})")
    module = "HloModule m\nENTRY main {\n" + "\n".join(lines) + "\n}"
    executable = hlod.compile(module, fixed=range(len(types)))
    manifest = {"version": 1, "weights": [[name] for name in arrays]}
    save_model(hlod, executable, box.folder / "all", manifest)
    box.write("all.safetensors", save(arrays))
    for actual, expected in zip(hlod.load(box.folder / "all").run(), arrays.values(), strict=True):
        assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())


BAD_FILES = {
    "the file is empty": b"",
    'is cut short: the tensor "layer.weight" ends at byte 32': GOOD[:-1],
    "it has 2 bytes after its last tensor": GOOD + b"\r\n",
    'lacks the tensor "layer.bias", f32[2]': save({"tied": W}),
    'f32[2,3], and 1 more; it has one named "module.layer.weight"': save(
        {f"module.{name}": x for name, x in WEIGHTS.items()}
    ),
    '"tied" is f32[3,2], but the model takes f32[2,3]': save({"tied": W.reshape(3, 2)}),
    '"tied" is f16[2,3], but the model takes f32[2,3]': save({"tied": W.astype(np.float16)}),
    '"tied" is F4[2,3], but': framed({"tied": entry(0, 3, [2, 3], "F4")}, bytes(3)),
    '"layer.weight" and "tied" differ, but the model ties them': save(WEIGHTS | {"tied": -W}),
    'the tensors "a" and "b" overlap': framed({"a": entry(0, 8), "b": entry(4, 12)}, bytes(12)),
    'a gap before the tensor "a"': framed({"a": entry(4, 12)}, bytes(12)),
    '"a" ends at byte 4611686018427387912': framed({"a": entry(2**62, 2**62 + 8)}, bytes(8)),
    'of the tensor "a" are not a start and an end': framed({"a": entry(8, 0)}, bytes(8)),
    '"a" is f32[2], which does not fit its 4 bytes': framed({"a": entry(0, 4)}, bytes(4)),
    "which does not fit its 0 bytes": framed({"a": entry(0, 0, [2**32, 2**32])}),
    '"a" needs a list of whole numbers as its "shape"': framed({"a": entry(0, 0, [-1])}),
    'whole numbers as its "data_offsets"': framed({"a": entry(0, 2**64)}),
    'the tensor "a" has no "dtype"': framed({"a": 1}),
    'holds the tensor "a" twice': framed(
        json.dumps({"a": entry(0, 8), "b": entry(0, 8)}).replace('"b"', '"a"').encode(), bytes(8)
    ),
    "its header is not JSON, at byte 6": framed(b'{"a":?'),
    "a number that is out of range": framed(b'{"a": 1e999}'),
    "its header is not a table of tensors": framed(b'{"a": {"shape": ' + b"[" * 100_000),
    "takes 1099511627776 bytes, and the limit is": (2**40).to_bytes(8, "little") + GOOD[8:],
    "but a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "but a pickle": pickle.dumps(WEIGHTS),
    "but a zip archive": saved_by(np.savez),
    "but a .npy array": saved_by(np.save),
    "index of a checkpoint's shards": json.dumps({"metadata": {}, "weight_map": {}}).encode(),
    "it is not a safetensors file": b"Entry not found",
}


def test_a_bad_file_is_refused_with_the_reason(hlod, box, model):
    for reason, contents in BAD_FILES.items():
        file = box.write("bad", contents)
        with pytest.raises(hlod.Error) as caught:
            hlod.load(model, weights=file)
        assert caught.value.fault == "refused"
        assert str(caught.value).startswith(f"{file}: ")
        assert reason in str(caught.value)


def test_a_file_that_is_cut_anywhere_is_refused(hlod, box, model):
    for size in range(1, len(GOOD)):
        with pytest.raises(hlod.Error, match="cut short"):
            hlod.load(model, weights=box.write("cut", GOOD[:size]))


def test_weights_are_refused_where_none_are_named(box):
    box.run("hloc", "compile", "add.hlo", "-o", "add.hlox")
    for file in "add.hlo", "add.hlox":
        done = box.run("hloc", "run", file, "--inputs", "in.npz", "--weights", "w", code=2)
        assert "names no weights" in done.stderr


def test_the_results_never_replace_the_weights(box, model):
    done = box.run("hloc", "run", model, "--outputs", "model.safetensors", code=2)
    assert "would overwrite" in done.stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 2}, "has version 2, and this release of hlod reads version 1"),
        ({"weights": [["a"]]}, "names 1 weight, but the executable has 3 fixed arguments"),
        ({"weights": [["a"], [], ["b"]]}, "a weight without a name"),
        ({"weights": "abc"}, "the manifest cannot be read"),
    ],
)
def test_a_bad_manifest_is_refused(hlod, box, change, reason):
    executable = hlod.compile(AFFINE, fixed=[0, 2, 3])
    with pytest.raises(hlod.Error, match=reason):
        save_model(hlod, executable, box.folder / "bad.hlox", MANIFEST | change)
    assert not (box.folder / "bad.hlox").exists()


def test_inspect_lists_the_weights_without_needing_them(box, model):
    (box.folder / "model.safetensors").unlink()
    report = box.json("hloc", "inspect", model)["model"]
    assert report["inputs"] == [{"name": "x", "type": "f32[3]"}]
    assert report["outputs"] == [{"name": "y", "type": "f32[2]"}]
    assert report["weights"] == [
        {"names": ["layer.weight", "tied"], "type": "f32[2,3]", "built_in": False},
        {"names": ["layer.bias"], "type": "f32[2]", "built_in": False},
        {"names": ["scale"], "type": "f32[2]", "built_in": True},
    ]
    assert "f32[2,3]  layer.weight = tied" in box.run("hloc", "inspect", model).stdout


def test_a_model_of_another_release_keeps_its_names(hlod, box, model):
    # Of two values for a protobuf field the last counts, and field 1 is the kernel interface.
    box.run(BUILD / "tests" / "amend_hlox", model, input=bytes([1 << 3, 99]), text=False)
    assert box.json("hloc", "inspect", model)["stale"]
    assert run(box) == EXPECTED
    hlod.load(model).save(model)
    assert not box.json("hloc", "inspect", model)["stale"]
    assert run(box) == EXPECTED
