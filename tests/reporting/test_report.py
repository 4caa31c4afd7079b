import base64
import io
import json
import os
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path

import networkx
import numpy as np
import pytest
from launching import cli, run
from matplotlib.image import imread

import mpiqdcsg
from mpiqdcsg.cli import main
from mpiqdcsg.reporting.command import command
from mpiqdcsg.reporting.network import Drawing, layout
from mpiqdcsg.reporting.runs import find
from mpiqdcsg.reporting.style import LOOKS

MARKUP = '<img src=x onerror="document.title=1">'
TAGS = {"html", "head", "body", "meta", "title", "style", "h1", "h2", "p", "ul", "li", "div", "a"}
TAGS |= {"table", "tbody", "tr", "th", "td", "figure", "img", "figcaption", "dl", "dt", "dd", "pre"}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.tags[-1][0], data))

    def within(self, tag):
        return [text for where, text in self.texts if where == tag]

    def attribute(self, tag, name):
        return [attributes[name] for found, attributes in self.tags if found == tag]


def do(*words, status=0):
    assert main([str(word) for word in words]) == status


def report(*folders):
    do("report", *folders, "--out", "page")
    return Parsed(Path("page/report.html").read_text(encoding="utf-8"))


def awkward_run():
    """Its nodes, its target, its files and its folder all look like markup, TeX or a shell's."""
    names = [MARKUP, r"$\frac{$", "_hidden", "東京", "</pre>", "a\tb"]
    networkx.write_graphml(networkx.cycle_graph(names), "$^$ <b>.graphml")
    rows = np.random.default_rng(0).normal(size=(30, 2))
    np.savetxt("it's.csv", rows, delimiter=",", header="x,<i>$(y)", comments="")
    files = ["--graph", "$^$ <b>.graphml", "--data", "it's.csv", "--target", "<i>$(y)"]
    do(*files, "--out", f"_$_${MARKUP}")
    return f"_$_${MARKUP}"


def test_a_sweeps_page_holds_its_figures_and_its_medians():
    grid = ["--bits", 1, 2, 4, "--seeds", 3, "--iterations", 300, "--range", 0, 2]
    do("sweep", *grid, "--jobs", 1, "--out", "s")
    do("report", "s")
    page = Parsed(Path("s/report.html").read_text(encoding="utf-8"))
    names = page.attribute("figure", "id")
    errors = {f"error-{name}" for name in ("rounds", "bits", "seconds", "parts")}
    assert set(names) == errors | {"against-bits", "network", "clipping"}
    for name, source in zip(names, page.attribute("img", "src"), strict=True):
        png = base64.b64decode(source.removeprefix("data:image/png;base64,"))
        assert png == Path("s", f"{name}.png").read_bytes()
        assert imread(io.BytesIO(png)).std() > 0.02
        pdf = Path("s", f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf
    alone = [mpiqdcsg.solve(bits=2, seed=s, iterations=300, range=[0, 2]) for s in range(3)]
    cells = page.within("td")
    row = cells[len(cells) - cells[::-1].index("2 bits") - 1 :][:9]
    assert row[1:4] == ["3 finished", "300", "7,200"]
    assert f"{np.median([result.summary['consensus_error'] for result in alone]):.2g}" in row


def test_a_line_is_the_median_of_its_seeds(drawn):
    results = [mpiqdcsg.solve(seed=seed, iterations=500) for seed in range(3)]
    (line,) = drawn("runs")["error-bits"].axes[0].lines
    assert np.array_equal(line.get_xdata(), 160 * results[0].metrics["iteration"][1:])
    by_seed = [result.metrics["lyapunov"][1:] for result in results]
    assert np.allclose(line.get_ydata(), np.median(by_seed, axis=0), rtol=1e-12, atol=0)


def test_lines_differ_without_colour():
    assert len({look["marker"] for look in LOOKS}) == len(LOOKS)


@pytest.mark.parametrize(
    "settings",
    [
        {"bits": 3, "range": [-1e-3, 2.5], "start": -0.5, "bit_schedule": {20: 5}, "seed": 4},
        {"graph": ["ring", "star"], "agents": 5, "dim": 2, "start": [-1, 2]},
        {"data": "sklearn:iris", "standardize": False, "algorithm": "lead", "agents": 3},
    ],
)
def test_the_command_repeats_the_run(settings):
    first = mpiqdcsg.solve(**settings, iterations=50, out="first")
    (group,) = find([first.folder])
    program, *words = shlex.split(command(group.runs[0].given))
    assert program == "mpiqdcsg"
    do(*words, "--out", "again")
    assert np.array_equal(mpiqdcsg.Result("again").solution, first.solution)


@pytest.mark.slow
def test_the_command_keeps_the_agents_that_the_ranks_decided():
    cli("--iterations", 5, "--out", "run", ranks=2)
    assert "--agents 2" in command(find([Path("run")])[0].runs[0].given)


def test_names_stay_text():
    folder = awkward_run()
    shutil.copytree(folder, "copy")
    page = report(folder, "copy", "--against", "bits")
    assert {tag for tag, _ in page.tags} <= TAGS
    assert all(source.startswith("data:") for source in page.attribute("img", "src"))
    assert folder in page.within("td")
    assert "<i>$(y)" in shlex.split(page.within("pre")[0])


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_browser_shows_the_page_with_no_other_file():
    folder = awkward_run()
    do("report", folder)
    Path("alone").mkdir()
    shutil.copy(Path(folder, "report.html"), "alone")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    flags += "--disable-background-networking --disable-component-update --user-data-dir=profile"
    browser = ["chromium", *flags.split(), *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = ["--dump-dom", "--screenshot=shot.png", "--window-size=1100,3200"]
    page = Parsed(run([*browser, *shown, Path("alone/report.html").absolute().as_uri()]).stdout)
    assert page.within("title") == page.within("h1") == [folder]
    assert {tag for tag, _ in page.tags} <= TAGS
    # Only the figures' lines have this colour.
    pixels = np.round(255 * imread("shot.png")[..., :3])
    assert (np.abs(pixels - [0x00, 0x44, 0x88]).max(axis=-1) < 12).sum() > 500


def test_runs_that_went_badly_are_shown_as_such(unrendered):
    do("--algorithm", "dcsg", "--step", 5, "--out", "r/diverged", status=1)
    do("--range", -1, 0.5, "--iterations", 500, "--out", "r/saturated", status=1)
    do("--time-limit", 1e-6, "--out", "r/paused")
    do("--iterations", 0, "--out", "r/empty")
    do("--iterations", 20, "--monitor", "off", "--agents", 1, "--out", "r/lone")
    do("--iterations", 99, "--out", "r/killed")
    Path("r/killed/summary.json").unlink()
    page = report("r", "--lines", "all")
    assert {"diverged", "saturated", "paused by the time limit", "unfinished"} <= set(
        page.within("td")
    )
    assert any("Give a wider --range" in remark for remark in page.within("li"))
    assert "clipping" in page.attribute("figure", "id")
    for folder in ("diverged", "empty"):
        assert "error-bits" in report(f"r/{folder}").attribute("figure", "id")


def test_a_diverged_run_does_not_flatten_the_others(drawn):
    do("--algorithm", "dcsg", "--step", 5, status=1)
    do("--algorithm", "dcsg", "--step", 0.1, "--iterations", 100)
    (axes,) = drawn("runs")["error-rounds"].axes
    assert axes.get_ylim()[1] < 1e10 < max(line.get_ydata().max() for line in axes.lines)


def test_without_an_optimum_the_gradient_stands_in(unrendered):
    def local(agent, agents):
        return mpiqdcsg.Objective(dim=2, gradient=lambda x: x - agent, mu=1.0)

    page = report(mpiqdcsg.solve(objective=local, agents=4).folder)
    assert any("no reference x*" in text for text in page.within("p"))
    assert page.within("pre") == ["mpiqdcsg.solve(objective=..., agents=4)"]


def test_a_sweep_of_many_settings_names_the_best(drawn):
    steps = [2.0**-n for n in range(12)]
    grid = ["--algorithm", "dcsg", "--batch", "full", "--iterations", 9, "--step", *steps[::-1]]
    do("sweep", *grid, "--jobs", 1, "--out", "s")
    (axes,) = drawn("s")["error-rounds"].axes
    assert len(axes.lines) == 12
    assert axes.get_legend_handles_labels()[1] == [f"step {step:g}" for step in steps[:8]]
    assert len(Parsed(Path("s/report.html").read_text(encoding="utf-8")).within("pre")) == 12


def test_the_drawing_has_the_runs_network_and_disagreement():
    result = mpiqdcsg.solve(graph=networkx.karate_club_graph(), iterations=30)
    drawing = Drawing.read(result.folder)
    assert {*map(tuple, drawing.links)} == set(networkx.karate_club_graph().edges)
    assert np.allclose(drawing.apart, np.linalg.norm(result.solution - result.mean, axis=1))


@pytest.mark.parametrize("side", [3, 15, pytest.param(150, marks=pytest.mark.full)])
def test_a_layout_puts_neighbours_close_and_no_agent_on_another(side):
    mesh = networkx.convert_node_labels_to_integers(networkx.grid_2d_graph(side, side))
    links = np.array(mesh.edges)
    at = layout(side * side, links)
    lengths = np.linalg.norm(at[links[:, 0]] - at[links[:, 1]], axis=1)
    assert lengths.mean() < 2 * np.ptp(at, axis=0).min() / side
    assert len(np.unique(at, axis=0)) == side * side


@pytest.mark.full
def test_a_large_network_makes_a_small_figure():
    do("--agents", 20_000, "--graph", "torus", "--dim", 1, "--iterations", 3, "--out", "run")
    assert any("a random 20,000 are drawn" in text for text in report("run").within("figcaption"))
    assert Path("page/network.pdf").stat().st_size < 2e6


@pytest.mark.parametrize("name", ["settings.json", "summary.json", "metrics.csv", "network.npz"])
@pytest.mark.parametrize("content", ["nonsense\n", json.dumps({"format": 1})])
def test_a_damaged_file_is_named(name, content, capsys, unrendered):
    do("--iterations", 5, "--out", "run")
    Path("run", name).write_text(content)
    do("report", "run", status=2)
    assert "damaged" in capsys.readouterr().err


def test_a_folder_without_runs_is_refused(capsys):
    Path("empty").mkdir()
    for folder in ("empty", "absent"):
        do("report", folder, status=2)
        assert "Give the --out of a run or a sweep" in capsys.readouterr().err
    assert not Path("absent").exists()
