from scrapy_stormlike.core.suspects import Suspects

A, B = "a" * 32, "b" * 32


def die(folder, *keys, alone=False):
    suspects = Suspects(folder)
    suspects.leave(suspects.enter("c" * 32))
    for key in keys:
        suspects.enter(key, alone=alone)
    suspects._lock.release()


def test_deaths_in_company_prove_nothing(tmp_path):
    for _ in range(5):
        die(tmp_path, A, B)
    assert Suspects(tmp_path).deaths == {A: 0, B: 0}


def test_it_takes_two_deaths_alone_in_a_row(tmp_path):
    die(tmp_path, A, alone=True)
    Suspects(tmp_path).acquit(A)
    die(tmp_path, A, alone=True)
    assert not Suspects(tmp_path).is_guilty(A)
    die(tmp_path, A, alone=True)
    suspects = Suspects(tmp_path)
    assert suspects.is_guilty(A)
    suspects.parole()
    assert Suspects(tmp_path).deaths == {A: 1}


def test_a_live_process_and_one_that_closed_leave_no_suspects(tmp_path):
    live = Suspects(tmp_path)
    live.enter(A)
    other = Suspects(tmp_path)
    assert not other.deaths
    other.close()
    live.close()
    assert not tmp_path.exists()
