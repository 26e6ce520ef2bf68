import gzip
import subprocess
import sys
from dataclasses import astuple

import pytest

from judge import kaldi, kaldi_paths, shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decodes import Decode
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.formats.nbest import read_nbest, read_nbest_tables, write_nbest, write_nbest_tables
from kaldi_qlm.lattice import Lattice, nbest
from synthetic import all_paths, assert_same_paths

FORMS = pytest.mark.parametrize(("mode", "compact"), [("ark", True), ("ark,t", True), ("ark", False), ("ark,t", False)])


def assert_same_archives(found, expected):
    found = list(found)
    assert [key for key, _ in found] == [key for key, _ in expected]
    for (_, ours), (_, theirs) in zip(found, expected, strict=True):
        assert_same_paths(all_paths(ours), all_paths(theirs))


@pytest.fixture
def archive(tmp_path, utterances):
    write_lattices(tmp_path / "ours.ark", utterances)
    return tmp_path / "ours.ark"


@FORMS
def test_kaldi_reads_what_we_write(mode, compact, utterances, tmp_path):
    write_lattices(f"{mode}:{tmp_path}/out", utterances, compact)
    theirs = kaldi_paths(f"ark:{tmp_path}/out", tmp_path)
    for key, lattice in utterances:
        assert_same_paths(all_paths(lattice), theirs[key])


@FORMS
def test_we_read_what_kaldi_writes(mode, compact, archive, utterances, tmp_path):
    kaldi(f"lattice-copy --write-compact={str(compact).lower()} ark:{archive} {mode}:{tmp_path}/theirs")
    assert_same_archives(read_lattices(f"ark:{tmp_path}/theirs"), utterances)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_real_lattices_come_through_unchanged(mode, tmp_path):
    original = shared("timit/exp/tri3/decode_test/lat.1.gz")
    write_lattices(f"{mode}:{tmp_path}/copy", read_lattices(original))
    assert kaldi(f"lattice-copy ark:{tmp_path}/copy ark,t:-") == kaldi(
        f"gunzip -c {original} | lattice-copy ark:- ark,t:-"
    )


@pytest.mark.parametrize("name", ["compact.txt", "plain.txt"])
def test_lattices_typed_by_hand(name, tmp_path):
    path = shared(f"recipes/text-lattices/{name}")
    ((key, lattice),) = read_lattices(path)
    assert_same_paths(all_paths(lattice), kaldi_paths(f"ark:{path}", tmp_path)[key])


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_script_files_work_both_ways(mode, archive, utterances, tmp_path):
    kaldi(f"lattice-copy ark:{archive} {mode},scp:{tmp_path}/k.ark,{tmp_path}/k.scp")
    assert_same_archives(read_lattices(f"scp:{tmp_path}/k.scp"), utterances)
    write_lattices(f"{mode},scp:{tmp_path}/o.ark,{tmp_path}/o.scp", utterances)
    kaldi(f"tac {tmp_path}/o.scp | lattice-copy scp:- ark:{tmp_path}/reversed")
    assert_same_archives(read_lattices(tmp_path / "reversed"), utterances[::-1])


def test_pipes_gzip_members_and_options(utterances, tmp_path):
    write_lattices(f"ark,t:| gzip -c > {tmp_path}/first.gz", utterances[:9])
    write_lattices(f"ark,b,nf:{tmp_path}/second.gz", utterances[9:])
    (tmp_path / "both|").write_bytes((tmp_path / "first.gz").read_bytes() + (tmp_path / "second.gz").read_bytes())
    assert_same_archives(read_lattices(tmp_path / "both|"), utterances)
    assert_same_archives(read_lattices(f"ark,s,cs,bg:gunzip -c < '{tmp_path}/both|' |"), utterances)


def test_standard_streams(archive):
    program = "from kaldi_qlm.formats.lattices import *; write_lattices('ark:-', read_lattices('ark:-'))"
    run = subprocess.run([sys.executable, "-c", program], input=archive.read_bytes(), capture_output=True, check=True)
    assert run.stdout == archive.read_bytes()


def test_archives_stream(archive):
    endless = read_lattices(f"ark:while cat {archive}; do :; done |")
    assert [next(endless)[0] for _ in range(26)][-1] == "utt000"
    endless.close()


def test_a_failed_pipe_is_an_error(archive, utterances):
    with pytest.raises(InputError, match="failed with status 3"):
        list(read_lattices(f"ark:cat {archive}; exit 3 |"))
    with pytest.raises(InputError, match="failed with status 1"):
        list(read_lattices("ark:false | cat |"))
    with pytest.raises(InputError, match=r"exit 4"):
        write_lattices("ark:| exit 4", utterances * 100)


def test_text_as_people_save_it(utterances, tmp_path):
    write_lattices(f"ark,t:{tmp_path}/clean", utterances)
    clean = (tmp_path / "clean").read_bytes()
    for edited in (
        b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"),
        clean.replace(b"\t", b"  ").replace(b"\n\n", b"\n \n\n"),
        clean.replace(b" \n", b"\n"),
    ):
        (tmp_path / "edited").write_bytes(edited)
        assert_same_archives(read_lattices(tmp_path / "edited"), utterances)


def test_an_empty_lattice_is_a_record_like_any_other(tmp_path):
    for mode in ("ark", "ark,t"):
        write_lattices(f"{mode}:{tmp_path}/ark", [("nothing", Lattice.from_arcs([], []))] * 2)
        kaldi(f"lattice-copy ark:{tmp_path}/ark {mode}:{tmp_path}/copy")
        copied = read_lattices(tmp_path / "copy")
        assert [(key, lattice.num_states) for key, lattice in copied] == [("nothing", 0)] * 2


def test_a_cut_off_archive_names_the_file_and_the_utterance(archive, tmp_path):
    content = archive.read_bytes()
    inside = content.index(b"utt020") + 200
    (tmp_path / "plain").write_bytes(content[:inside])
    with pytest.raises(InputError, match=r"plain: utterance utt020: .*cut off"):
        list(read_lattices(tmp_path / "plain"))
    (tmp_path / "packed").write_bytes(gzip.compress(content, compresslevel=0)[:inside])
    with pytest.raises(InputError, match=r"packed: utterance utt020: .*cut off"):
        list(read_lattices(tmp_path / "packed"))


def test_a_failed_write_leaves_the_old_file(archive, utterances):
    before = archive.read_bytes()
    with pytest.raises(InputError, match="white space"):
        write_lattices(archive, [*utterances, ("two words", utterances[0][1])])
    assert archive.read_bytes() == before and [*archive.parent.iterdir()] == [archive]


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_nbest_lists_work_both_ways(mode, utterances, tmp_path):
    lists = [(f"a-1-{key}", nbest(lattice, 3 + at % 9)) for at, (key, lattice) in enumerate(utterances)]
    ours, theirs = ([f"{mode}:{tmp_path}/{who}.{name}" for name in "wgax"] for who in ("ours", "theirs"))
    write_nbest(f"{mode}:{tmp_path}/nbest", lists)
    kaldi(f"nbest-to-linear ark:{tmp_path}/nbest {theirs[3]} {' '.join(theirs[:3])}")
    write_nbest_tables(lists, *ours)
    kaldi(f"linear-to-nbest {ours[3]} {' '.join(ours[:3])} {mode}:{tmp_path}/rebuilt")
    for found in (read_nbest_tables(*theirs), read_nbest(f"ark:{tmp_path}/rebuilt")):
        for (key, hypotheses), (expected_key, expected) in zip(found, lists, strict=True):
            assert (key, [h.words for h in hypotheses]) == (expected_key, [h.words for h in expected])
            assert_same_paths([*map(astuple, hypotheses)], [*map(astuple, expected)])


def test_utterances_with_numbered_keys_are_not_taken_for_hypotheses(tmp_path):
    def decode(*frame_counts):
        lines = [Lattice.from_arcs([(0, 1, 1, 0, 0, [5] * frames)], [(1, 0, 0, [])]) for frames in frame_counts]
        write_lattices(tmp_path / "ark", [(f"speaker-{rank}", line) for rank, line in enumerate(lines, 1)])
        return [entry.key for entry in Decode(tmp_path / "ark").entries()]

    assert decode(30, 41) == ["speaker-1", "speaker-2"]
    assert decode(30, 30) == ["speaker"]
    with pytest.raises(InputError, match="--input nbest"):
        decode(0, 0)
