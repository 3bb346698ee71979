from tests.bots import plays
from tests.bots.conftest import settled
from tests.harness.plays import play


def test_a_bot_asks_and_is_answered_in_the_sites_language(start_site, bots, telegram):
    site = start_site({"BOTS": bots}, settings={"LANGUAGE_CODE": "de"})
    telegram.write(site, play(plays.refund))
    assert telegram.texts(1)[0].endswith("Antworten Sie mit „Genehmigen“ oder „Ablehnen“.")
    telegram.write(site, "Ja")
    assert telegram.texts(2)[1] == "Allowed: True"
    settled()
