import pickle

import numpy as np
import pytest

from evergraph.v1.contrib.learn import preprocessing

DOCUMENTS = ["a b c HTTPServer fooBar it's", "c b - a, b", "z b c"]


def listed(rows):
    return [row.tolist() for row in rows]


@pytest.mark.parametrize(
    ("min_frequency", "ids", "size"),
    [
        (0, [[1, 2, 3, 4], [3, 2, 8, 1], [9, 2, 3, 0]], 10),
        (1, [[3, 1, 2, 0], [2, 1, 0, 3], [0, 1, 2, 0]], 4),
    ],
)
def test_words_get_tensorflows_ids(min_frequency, ids, size):
    processor = preprocessing.VocabularyProcessor(4, min_frequency)
    assert listed(processor.fit_transform(DOCUMENTS)) == ids
    assert len(processor.vocabulary_) == size
    assert list(processor.reverse(ids[2:]))[0].endswith("b c <UNK>")


def test_restores_its_own_files_and_tensorflows(tmp_path):
    processor = preprocessing.VocabularyProcessor(4, 1).fit(DOCUMENTS)
    path = tmp_path / "vocabulary"
    processor.save(path)
    theirs = pickle.dumps(processor, 2).replace(
        b"evergraph.contrib.learn.preprocessing",
        b"tensorflow.contrib.learn.python.learn.preprocessing.text",
    )
    for content in (path.read_bytes(), theirs):
        path.write_bytes(content)
        assert listed(processor.restore(path).transform(["b c q"])) == [[1, 2, 0, 0]]
    path.write_bytes(theirs[:50])
    with pytest.raises(ValueError, match="not a whole saved vocabulary"):
        processor.restore(path)


def test_bytes():
    processor = preprocessing.ByteProcessor(4)
    ids = listed(processor.transform(["ab", "héllo"]))
    assert ids == [[97, 98, 0, 0], [104, 195, 169, 108]]
    assert list(processor.reverse(ids)) == ["ab", "hél"]


def test_categories():
    column = [["0"], [1], [np.nan], ["C"], ["C"], [1], ["0"], [3]]
    ids = listed(preprocessing.CategoricalProcessor(1).fit_transform(column))
    assert ids == [[2], [1], [0], [3], [3], [1], [2], [0]]
    shared = preprocessing.CategoricalProcessor(share=True)
    assert listed(shared.fit_transform([["a", "b"], ["b", "c"]])) == [[1, 2], [2, 3]]
