import gzip

import pytest

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.phone_map import read_phone_map
from kaldi_qlm.formats.symbols import read_symbols, write_symbols
from kaldi_qlm.formats.transcripts import read_transcripts, write_transcripts

CLEAN = "u1 the café\nu2\nu3 10\u00a0km the\n"
CONTENT = {"u1": ["the", "café"], "u2": [], "u3": ["10\u00a0km", "the"]}


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "a file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "a file"

    return write


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", " \t ").replace("\n", "  \n\n").rstrip(),
        "u1 <s> the café </s>\nu2 <s> </s>\nu3 10\u00a0km the </s>\n",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_transcripts_as_people_save_them(saved, file):
    assert read_transcripts(file(saved)) == CONTENT


def test_transcripts_are_written_as_kaldi_has_them(tmp_path):
    write_transcripts(tmp_path / "text", CONTENT)
    assert (tmp_path / "text").read_text("utf-8") == CLEAN


def test_plain_lines_are_keyed_by_number(file):
    assert read_transcripts(file("the cat\n\na dog\n"), keys=False) == {"1": ["the", "cat"], "3": ["a", "dog"]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("sil a sil\nsil b sil\n", {}, "pass --no-keys"),
        ("a b\n", {"known": {"a", "b"}}, "pass --no-keys"),
        (CLEAN, {"keys": False}, "leave out --no-keys"),
        ("u1 a\nu2 b\nu1 c\n", {}, "line 3: the key 'u1' comes a second time"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN.encode("latin-1"), {}, "not UTF-8"),
        ('u1,"a b a"\nu2;b a\n', {}, "a comma or a semicolon"),
        ("\n", {}, "no text"),
    ],
)
def test_transcripts_are_never_misread(content, options, message, file):
    with pytest.raises(InputError, match=message):
        read_transcripts(file(content), **options)


def test_symbol_tables_may_have_gaps(file, tmp_path):
    table = read_symbols(file("<eps>\t0\r\né 7\r\nb 2000000000\r\n"))
    assert table.spell([2_000_000_000, 7]) == ["b", "é"]
    write_symbols(tmp_path / "copy", table)
    assert read_symbols(tmp_path / "copy").labels == table.labels


@pytest.mark.parametrize("content", ["a 1\nb\n", "a 1\nb 1\n", "a 1\na 2\n", "a 1\nb -2\n"])
def test_bad_symbol_tables_name_the_line(content, file):
    with pytest.raises(InputError, match="line 2"):
        read_symbols(file(content))


def test_phone_maps_fold_both_columns_and_delete(file):
    assert read_phone_map(file("ao\tao\taa\nbcl\tvcl\tsil\nq\n")) == {"ao": "aa", "bcl": "sil", "vcl": "sil", "q": None}


def test_text_may_come_from_a_pipe():
    assert read_transcripts("echo utt_1 a b |") == {"utt_1": ["a", "b"]}
