import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, text_format

import evergraph.v1 as tf
from evergraph.formats import protos

ROOT = Path(__file__).parents[2]


def test_the_descriptor_set_is_current(tmp_path):
    fresh = tmp_path / "fresh"
    subprocess.run([sys.executable, ROOT / "tools/compile_protos.py", fresh], check=True)
    committed = Path(protos.__file__).parent / "schema/descriptors.binpb"
    parse = descriptor_pb2.FileDescriptorSet.FromString
    assert parse(fresh.read_bytes()) == parse(committed.read_bytes())


def test_messages_stay_out_of_the_default_pool():
    assert protos.GraphDef.DESCRIPTOR.full_name == "tensorflow.GraphDef"
    assert protos.GraphDef.DESCRIPTOR.file.pool is not descriptor_pool.Default()


def test_text_nested_types_and_enums():
    graph = text_format.Parse(
        'node { name: "x" attr { key: "T" value { type: DT_HALF } } }', protos.GraphDef()
    )
    assert graph.node[0].attr["T"].type == protos.DT_HALF == protos.DataType.Value("DT_HALF")
    assert protos.Summary(value=[protos.Summary.Value(tag="a")]).value[0].tag == "a"
    assert protos.SaverDef.V2 == protos.SaverDef.CheckpointFormatVersion.Value("V2") == 2
    assert protos.RunOptions.FULL_TRACE == 3


def test_messages_pickle_and_copy():
    config = protos.ConfigProto(device_count={"GPU": 0})
    for message in config, protos.Summary.Value(tag="a"):
        assert pickle.loads(pickle.dumps(message)) == copy.deepcopy(message) == message


def test_any_packs_our_messages():
    packed = protos.CollectionDef().any_list.value.add()
    packed.Pack(protos.AssetFileDef(filename="a"))
    asset = protos.AssetFileDef()
    assert packed.Unpack(asset) and asset.filename == "a"


def test_bools_count_as_integers_where_programs_give_them():
    for flags in ([True, 0], np.array([True, False]), map(np.bool_, [1, 0])):
        assert protos.Int64List(value=flags).value == [1, 0]
    assert protos.ConfigProto(device_count={"GPU": False}).device_count == {"GPU": 0}
    with pytest.raises(TypeError):
        protos.Int64List(value=np.array([1.5]))


def test_whole_floats_print_with_their_point():
    assert str(protos.FloatList(value=[1, 0.1])) == "value: 1.0\nvalue: 0.1\n"


def test_a_filled_constant_is_written_as_one_value():
    proto = tf.make_tensor_proto(0.5, shape=[1000, 1000])
    assert proto.ByteSize() < 50
    assert (tf.make_ndarray(proto) == np.full((1000, 1000), 0.5)).all()
