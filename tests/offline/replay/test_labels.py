import pytest

from shadowd.domain.errors import InvalidInputError
from shadowd.offline.replay.evaluation import Share, read_labels


@pytest.fixture
def read(tmp_path):
    (tmp_path / "runs").mkdir()
    for name in ("a.json", "runs/b, é.json"):
        (tmp_path / name).touch()

    def read(data):
        table = tmp_path / "labels.csv"
        table.write_bytes(data if isinstance(data, bytes) else data.encode())
        return [(row.path.name, row.passed) for row in read_labels(table, tmp_path)]

    return read


@pytest.mark.parametrize(
    "data",
    [
        'file,label\na.json,pass\n"runs/b, é.json",fail\n',
        "file\tlabel\r\na.json\tpass\r\nruns/b, é.json\tfail\r\n\r\n".encode("utf-16"),
        "sep=;\nFile;Label\na.json;PASS\nruns\\b, é.json; Fail \n;\n".encode("utf-8-sig"),
        'Week 1,,\r,,\rlabel,note,file\rpass,"x\ny",a.json\rfail,,"runs/b, é.json"',
        'file,label\na.json,pass\nfile,label\na.json,pass\n"runs/b, é.json",fail\n',
    ],
    ids=["csv", "unicode text", "semicolons", "title and other columns", "two tables joined"],
)
def test_a_table_reads_the_same_however_a_spreadsheet_saved_it(read, data):
    assert read(data) == [("a.json", True), ("b, é.json", False)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a.json,pass\n", "no header row"),
        ("file,label\n", "labels no file"),
        ("file,label\na.json,1\n", "csv:2: .* write pass or fail"),
        ("file,label\n\na.json\n", "csv:3: .* write pass or fail"),
        ("file,label\nc.json,pass\n", "csv:2: there is no file 'c.json'"),
        ("file,label\na.json,pass\n./a.json,fail\n", "csv:3: .* both pass and fail"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(read, data, message):
    with pytest.raises(InvalidInputError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("hits", "of", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_intervals_are_wilsons(hits, of, interval):
    assert Share(("f",) * hits, of).interval == pytest.approx(interval, abs=5e-5)


def test_a_share_of_nothing_is_unknown_rather_than_zero():
    assert (Share((), 0).value, Share((), 0).interval) == (None, None)
