import re
import sys

from codegem_jupyter.events import Progress
from codegem_jupyter.retrieval.progress import POLL_SECONDS, progress_bars


def test_a_log_gets_a_few_frames_with_the_true_rate(monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr("tqdm.std.time", lambda: now)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress_bars() as draw:
        for poll in range(4_000):  # a batch of 12 every two seconds
            now = poll * POLL_SECONDS
            draw(Progress("Embedding chunks", poll // 40 * 12, 1_200))
    rates = [float(it) for it in re.findall(r"([\d.]+)it/s", capsys.readouterr().err)]
    assert 1 < len(rates) < 6
    assert all(5.5 < rate < 6.5 for rate in rates)
