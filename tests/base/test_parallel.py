import os
import signal
import sys

import pytest

from gpubench.base.errors import UserError
from gpubench.base.parallel import mapped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_results_keep_their_order_and_come_from_other_processes():
    found = list(mapped(lambda make: (make(), os.getpid()), [lambda n=n: n * n for n in range(9)], 3))
    assert [square for square, _ in found] == [n * n for n in range(9)]
    assert os.getpid() not in {pid for _, pid in found}


def test_a_workers_error_is_raised_as_it_is():
    def refuse(name):
        raise UserError(f"no {name}")

    with pytest.raises(UserError, match="no a"):
        list(mapped(refuse, "ab", 2))


def test_a_killed_worker_is_an_error_and_no_endless_wait():
    with pytest.raises(UserError, match="killed"):
        list(mapped(lambda _: os.kill(os.getpid(), signal.SIGKILL), "ab", 2))
