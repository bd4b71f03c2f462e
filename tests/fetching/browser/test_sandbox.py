"""Chromium keeps its sandbox wherever it can have one."""

import pytest

from tests.support.chromium import chromium, scripted  # noqa: F401
from tests.support.fetching import alone, probe

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_the_sandbox_is_given_up_only_if_it_fails(project, web, chromium, has_sandbox):  # noqa: F811
    # It stands in for both kinds of machine, whichever this one is.
    program = project.write(
        "chromium",
        f"""#!/bin/sh
        case "$*" in
            *--no-sandbox*) echo without >> launches ;;
            *) echo with >> launches; {":" if has_sandbox else "exit 1"} ;;
        esac
        exec {chromium} --no-sandbox "$@"
        """,
    )
    program.chmod(0o755)
    alone(project, {"browser.BrowserMiddleware": 585}, STORMLIKE_BROWSER_URLS=".")
    (result,) = probe(project, web.site(other=scripted("")).url(), STORMLIKE_BROWSER_PATH=program)
    assert "rendered" in result["flags"]
    launches = (project.folder / "launches").read_text().split()
    assert launches == (["with"] if has_sandbox else ["with", "without"])
    assert ("without its sandbox" in project.processes[0].log) != has_sandbox
