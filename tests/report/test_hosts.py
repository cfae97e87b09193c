"""What a host did is not printed as its card's. Of the stored runs, the H200's host was unsteady."""

from statistics import geometric_mean

import pytest

from gpubench.compare.claims.writing import claims_of
from gpubench.config.noise import NoiseSettings
from gpubench.config.paper import Choice
from gpubench.report.figures.captions import Caption, caption
from gpubench.report.paper.disclosure import disclosure
from gpubench.report.paper.speedups import between_runs
from gpubench.report.paper.view import View
from gpubench.report.tables.runs import Runs
from gpubench.report.terminal.headline import glance
from tests.support.real_runs import stored_report

NOISE = NoiseSettings()
OF_HOST = {("h2d", "pinned_1000MB"), ("launch_overhead", "eager")}


@pytest.fixture
def reports():
    return [stored_report("h100"), stored_report("h200")]


def view_of(reports, *cases):
    return View("speedup", "speedup", reports, {}, Choice(cases=list(cases)))


def test_the_mean_between_two_cards_leaves_out_what_their_hosts_set(reports):
    speedups = between_runs(view_of(reports), NOISE)
    ratios = [bar.speedup.ratio for bar in speedups.bars if bar.case[1:] not in OF_HOST]
    (mean,) = speedups.means()
    assert (mean.count, mean.total) == (len(ratios), len(ratios) + 2)
    assert mean.speedup.ratio == pytest.approx(geometric_mean(ratios))
    assert "that the hosts set" in speedups.details()


def test_it_keeps_them_if_they_are_chosen_or_all_there_is_or_of_one_card(reports):
    chosen = view_of(reports, "bandwidth:copy", "launch_overhead:eager")
    alone = [each.model_copy(update={"rows": [r for r in each.rows if r.key in OF_HOST]}) for each in reports]
    again = [reports[0], reports[0].model_copy(update={"run": "again"})]
    for view in (chosen, view_of(alone), view_of(again)):
        (mean,) = between_runs(view, NOISE).means()
        assert mean.count == mean.total >= 2


@pytest.mark.parametrize(
    ("key", "warned"),
    [
        (("h200", "launch_overhead", "eager"), True),
        (("h200", "launch_overhead", "graph"), False),
        (("h100", "launch_overhead", "eager"), False),
    ],
)
def test_a_caption_names_an_unsteady_host_that_sets_one_of_its_cases(reports, key, warned):
    text = caption(Caption("Launches."), [], reports, {key}, str.upper).text
    assert ("An unsteady host sets some times of H200." in text) == ("unsteady" in text) == warned


def test_the_disclosure_and_the_terminal_name_it(reports):
    (hosts,) = (row[1:] for row in disclosure(view_of(reports)).rows if row[0] == "Host")
    assert ["unsteady" in host for host in hosts] == [False, True]
    assert "host of h200 was unsteady" in glance(Runs(reports, {}, NOISE), 1).note
    assert "unsteady" not in glance(Runs(reports[:1], {}, NOISE), 1).note


def test_nothing_that_it_sets_is_claimed(reports):
    steady, unsteady = ({(c.benchmark, c.case) for c in claims_of(each, NOISE)} for each in reports)
    assert steady >= OF_HOST and not unsteady & OF_HOST
    assert ("launch_overhead", "graph") in unsteady
