"""What the user adds to a report's figures: labels, published curves, and a line for each seed."""

from pathlib import Path

import pytest
from reading import Written

import sparring
from sparring.csv_import.curves import read_curves


def lines_of(page, title="NashConv", axis="steps"):
    return {line["series"]: line for line in page.figures[title] if line[axis]}


def test_labels_name_lines_and_axes_and_stay_text(swept):
    labels = ["learner.lr=0.01=α=0.01 </script>", "learner.lr=1e-05/seed=0=Slow", "steps=Frames", "NashConv=Gap"]
    page = Written(swept, labels=labels)
    assert list(lines_of(page)) == ["Slow", "α=0.01 </script>"]
    chart = page.charts["NashConv"]
    assert (chart["encoding"]["x"]["title"], chart["layer"][-1]["encoding"]["y"]["title"]) == ("Frames", "Gap")
    assert "0.01 </script>" not in page.text
    one_run = Written(swept / "learner.lr=0.01/seed=0", labels={"player_0": "First"})
    assert list(lines_of(one_run, "return")) == one_run.charts["return"]["encoding"]["color"]["scale"]["domain"]
    assert list(lines_of(one_run, "return")) == ["First", "player_1"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["learner.lr=0.1=Fast"], "names no line or axis of this report. Did you mean 'learner.lr=0.01'"),
        (["Fast"], "should be NAME=LABEL"),
        ({"learner.lr=0.01": "A", "learner.lr=1e-05": "A"}, "would both be 'A'"),
    ],
)
def test_a_bad_label_is_refused(swept, labels, message):
    with pytest.raises(sparring.ConfigError, match=message):
        sparring.report(swept, out="page.html", labels=labels)
    assert not Path("page.html").exists()


def test_each_seed_may_have_its_own_line(swept):
    assert list(lines_of(Written(swept / "learner.lr=0.01/seed=1", swept, each_seed=True)))[:2] == [
        "learner.lr=1e-05, seed 0",
        "learner.lr=1e-05, seed 1",
    ]


def test_published_curves_join_the_figure_of_their_metric(kuhn_run):
    Path("Paper.csv").write_text("Table 2\nIteration;NashConv;std\n4;0,25;0,05\n1;0,75;0,1\n")
    Path("other.csv").write_text("iterations,episode length,=Theirs\n1,2.5,0.5\n2,n/a,0.4\n")
    page = Written(kuhn_run, curves=["Paper.csv", "other.csv"])
    assert page.charts["NashConv"]["encoding"]["x"]["field"] == "iteration"
    lines = lines_of(page, axis="iteration")
    assert list(lines) == ["psro with ppo", "Paper", "=Theirs"]
    assert [lines["Paper"][key] for key in ("iteration", "value", "low")] == [[1, 4], [0.75, 0.25], [0.65, 0.2]]
    assert lines_of(page, "episode length", "iteration")["other"]["value"] == [2.5]
    with pytest.raises(sparring.ConfigError, match="is a curve against iteration, but the figures are against steps"):
        Written(kuhn_run, curves="Paper.csv", axis="steps")


@pytest.mark.parametrize(
    "content",
    [
        "1000, 0.5\n2000, 0.25\n",
        "Wall time,Step,Value\n1.7e9,1000,0.5\n1.8e9,2000,0.25\n",
        'Total timesteps,mean,remark\n"1,000",0.5,first\n"2,000",0.25,\n',
        "series,steps,episodes,seconds,iteration,value,low,high\n,1000,,,,0.5,,\n,2000,,,,0.25,,\n",
        "steps,algorithm,value\n1000,MAPPO,0.5\n2000,mappo.,0.25\n",
    ],
)
def test_a_curve_is_read_as_other_programs_save_it(content):
    Path("curve.csv").write_text(content)
    (curve,) = read_curves(Path("curve.csv"), None)
    assert [positions.tolist() for positions in curve.positions.values()] == [[1000, 2000]]
    assert (curve.values[:, 0].tolist(), curve.heading) == ([0.5, 0.25], "")


@pytest.mark.parametrize("rows", ["1,PPO,2\n2,PPO,3\n1,ppo,4\n2,ppo,5", "1,PPO,2\n1,ppo,4\n2,PPO,3\n2,ppo,5"])
def test_two_spellings_of_a_name_are_two_curves_if_they_share_a_position(rows):
    Path("curves.csv").write_text(f"steps,series,value\n{rows}\n")
    curves = read_curves(Path("curves.csv"), None)
    assert {curve.series: curve.values[:, 0].tolist() for curve in curves} == {"PPO": [2, 3], "ppo": [4, 5]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("steps (millions),return\n1,2\n", "in plain numbers"),
        ("steps,return\n1M,2\n", "holds '1M', which is not a number"),
        ("steps,seed,return\n1,0,2\n", "divides the rows among runs"),
        ("steps,return\n1,2\n2,3\n1,4\n2,5\n", "has two values at steps 1"),
        ("steps,return\n1,2\n1,4\n2,3\n2,5\n", "has two values at steps 1"),
        ("steps,a,b,std\n1,2,3,4\n", "could be the band of several columns"),
        ("task,steps,return\nchess,1,2\n", "has a curve for 'chess', which is not one task of this report"),
    ],
)
def test_a_curve_that_could_be_misread_is_refused(kuhn_run, content, message):
    Path("curve.csv").write_text(content)
    with pytest.raises(sparring.ConfigError, match=message):
        Written(kuhn_run, curves=["curve.csv"])
