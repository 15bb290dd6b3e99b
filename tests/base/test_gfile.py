import pytest

from evergraph.base import errors, gfile, releases


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gfile.makedirs("d/e")
    gfile.write_string_to_file("d/a", "é\r\nb\n")
    gfile.atomic_write_string_to_file("d/.h", b"\xff")


def test_reading():
    assert gfile.GFile("d/a").read() == "é\r\nb\n"
    assert list(gfile.GFile("d/a")) == ["é\n", "b\n"]
    with gfile.GFile("d/a", "rb") as file:
        file.seek(-2, 2)
        assert (file.read(1), file.tell(), file.size()) == (b"b", 5, 6)


def test_a_binary_file_in_text_mode_is_read_as_old_releases_read_it():
    assert gfile.GFile("d/.h").read() == b"\xff"
    releases.pin("1.15")
    with pytest.raises(UnicodeDecodeError):
        gfile.GFile("d/.h").read()


def test_listing():
    assert gfile.glob("d/*") == ["d/.h", "d/a", "d/e"]
    assert gfile.glob(["*/[^a]", b"d/a"]) == ["./d/e", "d/a"]
    assert list(gfile.Walk("d", in_order=False)) == [("d/e", [], []), ("d", ["e"], [".h", "a"])]


@pytest.mark.parametrize(
    "action, error",
    [
        (lambda: gfile.GFile("no").read(), errors.NotFoundError),
        (lambda: gfile.GFile("d").read(), errors.FailedPreconditionError),
        (lambda: gfile.GFile("d/a").write("x"), errors.PermissionDeniedError),
        (lambda: gfile.GFile("d/a", "rt"), errors.InvalidArgumentError),
        (lambda: gfile.glob("no/*"), errors.NotFoundError),
        (lambda: gfile.copy("d/a", "d/.h"), errors.AlreadyExistsError),
        (lambda: gfile.rename("no", "x"), errors.NotFoundError),
        (lambda: gfile.rmtree("no"), errors.NotFoundError),
        (lambda: gfile.exists("gs://bucket/x"), errors.UnimplementedError),
    ],
)
def test_errors_are_tensorflows(action, error):
    with pytest.raises(error):
        action()
