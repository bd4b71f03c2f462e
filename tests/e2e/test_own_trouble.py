from urllib.parse import urlsplit

from tests.support.project import wait_for
from tests.support.sites import follow_spider, tree
from tests.support.trouble import add_trouble, limit_files


def test_a_low_file_limit_costs_no_page(project, web):
    sites = [web.site(tree(2)) for _ in range(70)]
    project.spiders(follow_spider(*(site.url("/0") for site in sites)))
    limit_files(project, 64)
    project.crawl("own", CONCURRENT_REQUESTS=100, RETRY_TIMES=0)
    assert len(project.items()) == 140


def test_a_shortage_is_waited_out_and_costs_no_attempt(project, web):
    site = web.site(tree(3))
    project.spiders(follow_spider(site.url("/0")))
    switch = add_trouble(project, "no local port")
    switch.touch()
    process = project.start("crawl", "own", "-o", "items.jsonl", RETRY_TIMES=0)
    wait_for(lambda: "This machine has no local port" in process.log)
    switch.unlink()
    process.wait()
    assert len(project.items()) == 3


NAMES_THAT_HANG = """
import socket, time

def look_up(name):
    if name != "live.test" and not name[0].isdigit():
        time.sleep(1000)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return {address!r}

socket.gethostbyname = look_up
"""


def test_names_that_hang_hold_up_no_others(project, web):
    site = web.site(tree(3))
    urls = [f"http://lame{n}.test/" for n in range(30)]
    urls.append(site.url("/0").replace(address := urlsplit(site.url()).hostname, "live.test"))
    project.write("bot/__init__.py", NAMES_THAT_HANG.format(address=address))
    project.spiders(f"class Storm(StormSpider):\n  name = 'storm'\n  start_urls = {urls}")
    process = project.start("crawl", "storm", DOWNLOAD_DELAY=0, STORMLIKE_DNS_TTL=0.1)
    wait_for(lambda: len(site.paths()) == 3)
    process.kill()
