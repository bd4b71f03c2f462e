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
