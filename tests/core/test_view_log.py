"""`verify` answers each logged question from the published files, and fails any log that says more or otherwise."""

import json

import numpy as np
import pytest

from fedanon.core.errors import VerificationError
from tests.support.joint import joint_view, verify_view
from tests.support.releases import view_release


@pytest.fixture(scope="module")
def made():
    release = view_release(["age", "ward"], ["blood"], "k = 5\nl = 2\nrandomness = 0")
    return release, joint_view(release, np.random.default_rng(1).integers(0, [88, 9, 4, 3], (150, 4)))


def place(log, question, which=0):
    return [number for number, line in enumerate(log) if line["question"] == question][which]


def verify_with(made, edit):
    release, files = made
    log = [json.loads(line) for line in files["opened.jsonl"].splitlines()]
    edit(log)
    lines = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in log)
    verify_view(release, files | {"opened.jsonl": lines.encode()})


def rows_of_the_root(log):
    log.append(log[place(log, "rows")] | {"nodes": [0]})


def exact_sums(log):
    log.append(log[place(log, "means")] | {"question": "moments"})


def size_of_no_node(log):
    log.append(log[place(log, "size")] | {"nodes": [10**6]})


def one_more_answer(log):
    log[place(log, "size")]["answers"]["at_site_a"] = [3]


def cut_of_a_class(log):
    log.insert(place(log, "closed"), log[place(log, "cut")] | {"nodes": log[place(log, "closed")]["nodes"][:1]})


def another_cut_of_the_root(log):
    log[place(log, "cut")]["answers"]["stop"][0] += 1


def unknown_kind(log):
    log.insert(2, log[1] | {"question": "median"})


def sides_counted_before_their_cut(log):
    log.insert(place(log, "cut"), log.pop(place(log, "size", 1)))


def rows_before_the_class_is_closed(log):
    log.insert(place(log, "closed"), log.pop(place(log, "rows")))


def another_tree(log):
    log.append(log[0] | {"step": "view/tree 1 labels"})


def test_the_true_log_passes(made):
    verify_with(made, len)


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (rows_of_the_root, "a node of which that is not published"),
        (exact_sums, "a question that this release does not ask"),
        (size_of_no_node, "no node of the published tree"),
        (one_more_answer, "does not follow"),
        (another_tree, "about no tree"),
        (cut_of_a_class, "a cut that was not taken"),
        (another_cut_of_the_root, "does not follow"),
        (unknown_kind, "no question that this fedanon knows"),
        (sides_counted_before_their_cut, "out of the tree's order"),
        (rows_before_the_class_is_closed, "out of the tree's order"),
        (list.pop, "was asked of every node"),
    ],
)
def test_a_log_that_says_more_or_less_or_out_of_turn_fails(made, edit, fault):
    with pytest.raises(VerificationError, match=f"opened.jsonl line .*{fault}"):
        verify_with(made, edit)


QUESTIONS = ["feasible", "layer", "size", "counts", "ends", "cut", "closed", "rows", "means"]


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_wrong_answer_fails(made, question):
    def wrong(log):
        [*log[place(log, question)]["answers"].values()][-1][0] ^= 1

    with pytest.raises(VerificationError, match="does not follow from the published files"):
        verify_with(made, wrong)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_doubled_question_fails(made, question):
    with pytest.raises(VerificationError, match="asks a question twice"):
        verify_with(made, lambda log: log.insert(place(log, question), log[place(log, question)]))
