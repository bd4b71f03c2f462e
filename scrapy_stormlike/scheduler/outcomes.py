"""What a download's result means for its URL's status."""

from __future__ import annotations

from scrapy import Request
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response

from scrapy_stormlike.core.frontier.facade import Frontier
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.frontier.report import stat_for
from scrapy_stormlike.core.policy.transitions import status_for
from scrapy_stormlike.core.runtime import current_visit
from scrapy_stormlike.fetching.failures import kind_of
from scrapy_stormlike.fetching.refusals import Refused
from scrapy_stormlike.model import Status, UrlRecord, UrlState, Visit
from scrapy_stormlike.utils.urls import digest, host_of, redact, resolve_location


def note_response(visit: Visit, response: Response) -> None:
    if visit.status is not None:
        return
    visit.http_status = response.status
    visit.status = status_for(response.status)
    if visit.status is Status.REDIRECTION:
        location = response.headers.get(b"Location") or b""
        if target := resolve_location(response.url, location):
            visit.metadata["_redirTo"] = [target]
        else:
            shown = location.decode(errors="replace")
            visit.fail("bad redirect", f"Location: {shown!r}", recheck=True)
    elif visit.status is not Status.FETCHED:
        visit.cause = f"HTTP {response.status}"


def note_redirect(visit: Visit, target: Request) -> None:
    """A downloader middleware has put `target` in the request's place."""
    reason = target.meta.get("redirect_reasons", [None])[-1]
    visit.status = Status.REDIRECTION
    visit.http_status = reason if isinstance(reason, int) else None
    visit.metadata["_redirTo"] = [target.url]


def note_exception(visit: Visit, error: BaseException) -> None:
    if isinstance(error, Refused):
        visit.fail(
            error.cause, "" if str(error) == error.cause else str(error), recheck=error.recheck
        )
    elif isinstance(error, IgnoreRequest):
        is_loop = "max redirections" in str(error)
        visit.fail("redirect loop" if is_loop else "ignored", redact(str(error)), recheck=True)
    else:
        name = kind_of(error)
        visit.status, visit.cause = Status.FETCH_ERROR, name
        visit.metadata["fetch.exception"] = [name]
        visit.metadata["error.message"] = [redact(str(error))[:500] or name]


def note_closing(visit: ScheduledVisit, error: CloseSpider) -> None:
    """The page is unfinished. But if it closes the spider each time, the run must get past it."""
    if "closed" in visit.row.private.get("resume", ()):
        visit.fail("CloseSpider", str(error.reason), recheck=True)
    else:
        visit.handed_back, visit.private["resume"] = True, {"closed": True}


def note_crash(visit: Visit, stage: str, error: BaseException) -> None:
    """User code failed. Mended code may do better, so the URL is tried again in time."""
    if visit.status is Status.FETCHED:
        visit.fail(
            f"{stage}: {type(error).__name__}", redact(str(error)), source=stage, recheck=True
        )


def note_file(frontier: Frontier, request: Request, result: Response | Exception) -> None:
    """Record a file that failed, so that `status` and `explain` know of it."""
    visit, group, key = Visit(request.url), frontier.next_commit, digest("file", request.url)
    if isinstance(result, Exception):
        note_exception(visit, result)
    elif result.status >= 400:
        note_response(visit, result)
    if (stat := stat_for(visit)) is None:
        group.parts.pop(key, None)
        if not frontier.run.batch:
            group.mended.add(key)
        return
    assert visit.status is not None
    frontier.stats.inc_value(stat)
    page, run = current_visit.get(), frontier.run.number
    metadata = visit.metadata | {"error.cause": [visit.cause]}
    private = UrlState(part=page.url if page else "", at=frontier.now(), local=True)
    group.mended.discard(key)
    group.parts[key] = UrlRecord(
        *(key, host_of(request.url) or "-", request.url, visit.status, None, visit.cause),
        metadata=metadata | ({"url.path": [page.url]} if page else {}),
        private=private | {"file": True, "yielded": ["", 0, run]},
    )
