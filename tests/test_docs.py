"""Every sh and python block in the docs runs, a page at a time, in an empty folder."""

import json
import re
from pathlib import Path

import cores
import pytest
from extras import skip_unless_installed
from launching import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# A page's Python blocks share their names, as they would at a prompt.
READER = """
import json, os, subprocess, sys
environment, names = dict(os.environ), {"__name__": "__main__"}
for language, code in json.load(open(sys.argv[1])):
    print(code, flush=True)
    if language == "sh":
        subprocess.run(["bash", "-euc", code], env=environment, check=True)
    else:
        exec(code, names)
"""


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def as_case(page):
    slow = page.stem in ("README", "tutorial", "experiments", "statistics", "clusters", "plan")
    return pytest.param(page, id=page.name, marks=[pytest.mark.full] * slow)


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if blocks(page)])
@pytest.mark.slow(sample=2)
def test_the_blocks_run(page):
    skip_unless_installed(page.read_text())
    for folder in ("launch", "examples", "hostfiles"):
        Path(folder).symlink_to(ROOT / folder)
    if any("mpirun" in code for _, code in blocks(page)):
        cores.take_all()
    # The README's line that runs the tests would run this one again.
    listed = json.dumps(blocks(page)).replace("launch/test.sh", "launch/test.sh --collect-only -q")
    Path(".blocks.json").write_text(listed)
    python("-c", READER, ".blocks.json", timeout=900)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_options_page_is_current():
    assert python(ROOT / "docs/make_options.py").stdout == (ROOT / "docs/options.md").read_text()
