import os
import random
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from clusters import Cluster

import evergraph.v1 as tf
from evergraph.cluster import placement, wire
from evergraph.cluster.settings import Settings
from evergraph.cluster.transport import GrpcStream

PS0, PS1 = "/job:ps/task:0", "/job:ps/task:1"


def echo(target, size=1, runs=1):
    with tf.Graph().as_default(), tf.device(PS0):
        fed = tf.placeholder(tf.float32)
        session = tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=30000))
        negated = -fed
    for _ in range(runs):
        assert (session.run(negated, {fed: np.ones(size)}) == -1).all()
    return session


def listening(pid):
    """The process's listening sockets, as (address in hexadecimal, port)."""
    inodes = {
        os.path.realpath(each).rpartition("[")[2][:-1] for each in Path(f"/proc/{pid}/fd").iterdir()
    }
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [row.split() for t in tables if t.exists() for row in t.read_text().splitlines()[1:]]
    own = [row[1].split(":") for row in rows if row[3] == "0A" and row[9] in inodes]
    return [(host, int(port, 16)) for host, port in own]


@pytest.mark.skipif(not os.path.exists("/proc/net/tcp"), reason="needs /proc")
def test_every_port_is_on_the_own_address_and_outlives_junk(cluster):
    with echo(cluster.workers[0], 600000, runs=10):
        ports = listening(cluster.processes["ps", 0].pid)
        assert len(ports) >= 2 and all(host.endswith("0100007F") for host, _ in ports)
        for _, port in ports:
            for junk in (b"", b"GET / HTTP/1.0\r\n\r\n", random.Random(0).randbytes(5000)):
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(junk)
        echo(cluster.workers[0], 600000, runs=10)


@pytest.mark.parametrize("name, closing, opening", [("ONLY_GRPC", "1", "0"), ("GLOO", "0", "1")])
def test_either_setting_keeps_traffic_on_grpc(monkeypatch, name, closing, opening):
    for text in (closing, opening):
        monkeypatch.setenv(f"EVERGRAPH_CLUSTER_{name}", text)
        assert Settings.from_environment().only_grpc == (text == closing)
    monkeypatch.setenv(f"EVERGRAPH_CLUSTER_{name}", "no")
    with pytest.raises(ValueError, match=f"{name} must be 0 or 1"):
        Settings.from_environment()


def frame(text, size=None):
    return struct.pack("<4sQQ", b"EVG1", len(text), size or 20 + len(text)) + text


@pytest.mark.parametrize(
    "data, error",
    [
        (b"junk", tf.errors.InvalidArgumentError),
        (frame(b"{"), tf.errors.InvalidArgumentError),
        (frame(b'[{},[["tensor","float32",[1000]]]]'), tf.errors.InvalidArgumentError),
        (frame(b'[{},[["announced","float32",[1000]]]]'), tf.errors.InvalidArgumentError),
        (frame(b'[{},[["announced","int8",[99999999999]]]]'), tf.errors.ResourceExhaustedError),
        (frame(b"[]", 2**60), tf.errors.ResourceExhaustedError),
        (bytes(wire.FRAME_BYTES + 1), tf.errors.ResourceExhaustedError),
    ],
    ids=range(7),
)
def test_a_bad_message_is_refused(cluster, monkeypatch, data, error):
    stream = GrpcStream(cluster.jobs["ps"][0], Settings.from_environment())
    monkeypatch.setattr(stream.line, "frames", lambda *message: [data])
    with pytest.raises(error):
        stream.ask({}, 60)
    echo(cluster.workers[0])


def test_python_runs_only_in_the_client(cluster, monkeypatch):
    with tf.device(PS0):
        pid = tf.py_func(os.getpid, [], tf.int64)
    assert tf.Session(cluster.target("ps", 0)).run(pid) == os.getpid()
    monkeypatch.setattr(placement, "runs_python", lambda op: False)
    with pytest.raises(tf.errors.PermissionDeniedError, match="runs no Python"):
        tf.Session(cluster.target("ps", 0)).run(pid)


def test_file_ops_are_confined(cluster, tmp_path):
    session, inside = tf.Session(cluster.workers[0]), cluster.folder
    (tmp_path / "secret").write_text("secret")
    (inside / "link").symlink_to(tmp_path)
    with tf.device(PS1):
        session.run(tf.write_file(str(inside / "note"), "text"))
        assert session.run(tf.read_file(str(inside / "note"))) == b"text"
        variable, saver = tf.Variable(1.0), tf.train.Saver(sharded=True)
        session.run(variable.initializer)
        saver.restore(session, saver.save(session, str(inside / "model")))
        refused = [
            tf.read_file(str(inside / "link" / "secret")),
            tf.read_file(f"{inside}/../{tmp_path.name}/secret"),
            tf.matching_files(f"{inside}/*/secret"),
            tf.write_file(f"{inside}-beside", ""),
            tf.print(variable, output_stream=f"file://{tmp_path}/printed"),
            tf.nn.fixed_unigram_candidate_sampler([[0]], 1, 1, True, 1, str(tmp_path / "secret")),
        ]
    with tf.device(PS0):
        refused.append(tf.read_file(str(inside / "note")))
    for op in refused:
        with pytest.raises(tf.errors.PermissionDeniedError, match="EVERGRAPH_CLUSTER_FOLDERS"):
            session.run(op)
    with pytest.raises(tf.errors.PermissionDeniedError):
        saver.save(session, str(tmp_path / "model"))


def test_token_tls_and_size_limit(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = {"TLS_CA": certificate, "TLS_CERT": certificate, "TLS_KEY": key}
    with Cluster(ps=1) as cluster:
        cluster.start("ps", 0, TOKEN="sesame", MAX_MESSAGE_MB=3, **tls)
        target, brief = cluster.target("ps", 0), tf.ConfigProto(operation_timeout_in_ms=300)
        with pytest.raises(tf.errors.DeadlineExceededError):
            tf.Session(target, config=brief).list_devices()
        for name, path in tls.items():
            monkeypatch.setenv(f"EVERGRAPH_CLUSTER_{name}", str(path))
        for token in ("", "barley"):
            monkeypatch.setenv("EVERGRAPH_CLUSTER_TOKEN", token)
            with pytest.raises(tf.errors.UnauthenticatedError, match="EVERGRAPH_CLUSTER_TOKEN"):
                echo(target)
        monkeypatch.setenv("EVERGRAPH_CLUSTER_TOKEN", "sesame")
        with pytest.raises(tf.errors.ResourceExhaustedError, match="MAX_MESSAGE_MB"):
            echo(target, 900000)
        with echo(target, 600000, runs=10):
            if os.path.exists("/proc/net/tcp"):
                assert len(listening(cluster.processes["ps", 0].pid)) == 1


@pytest.mark.skipif(not os.path.exists("/proc/net/tcp"), reason="needs /proc")
def test_with_a_token_no_other_port_stays_open(monkeypatch, capfd):
    with Cluster(ps=1) as cluster:
        server = cluster.start("ps", 0, TOKEN="sesame")
        monkeypatch.setenv("EVERGRAPH_CLUSTER_TOKEN", "sesame")
        with echo(cluster.target("ps", 0), 600000, runs=12):
            assert len(listening(server.pid)) == 1
        stream = GrpcStream(cluster.jobs["ps"][0], Settings.from_environment())
        assert "error" in stream.ask({"do": "offer pair", "offer": {}, "host": "127.0.0.1"}, 60)
        stream.close()
    assert "could not be made" not in capfd.readouterr().err
