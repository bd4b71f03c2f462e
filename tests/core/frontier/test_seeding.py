from scrapy_stormlike.core.frontier.seeding import SeedHosts
from scrapy_stormlike.stores import open_store


def test_seed_folders_are_stored_again_after_a_rollback(tmp_path):
    seed, ours, theirs = "http://a.test/docs/", SeedHosts(), SeedHosts()
    with open_store(f"sqlite:///{tmp_path}/status.db", "crawl", {}) as store:
        ours.add(store, [seed])
        store.reset()
        ours.forget_what_is_stored()
        ours.add(store, [seed])
        theirs.refresh(store)
    assert theirs.hosts == {"a.test"} and theirs.folders.hold(f"{seed}page")
