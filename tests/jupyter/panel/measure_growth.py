"""What one more exchange costs in a long conversation. To see the figures, `pytest -s` this file."""

import statistics

import psutil
import pytest
from support.chat import ChatPanel

ANSWER = "Revenue **grew** in every region but one.\n\n```python\nsales.groupby('region').sum()\n```\n\n" * 8
EXCHANGE = """async panel => {
    const frame = () => new Promise(requestAnimationFrame);
    const [box, entries] = [panel.querySelector('textarea'), panel.querySelector('.cg-entries')];
    const [before, start] = [entries.lastChild, performance.now()];
    box.value = 'Go on';
    box.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
    do await frame();
    while (entries.lastChild === before || panel.querySelector('[aria-label=Send]').hidden);
    await frame();
    return performance.now() - start;
}"""


@pytest.mark.timeout(1800)
def test_growth(lab, recording):
    notebook = lab.open(
        "import os; print(os.getpid())", env={"CODEGEM_MODEL": recording({"Go on": [ANSWER]})}
    )
    notebook.run(0)
    kernel = psutil.Process(int(notebook.cells()[0]["outputs"][0]["text"]))
    chat = ChatPanel.docked(lab)
    browser = lab.page.context.new_cdp_session(lab.page)
    browser.send("Performance.enable", {"timeDomain": "threadTicks"})

    def processor_seconds():
        metrics = {each["name"]: each["value"] for each in browser.send("Performance.getMetrics")["metrics"]}
        return metrics["TaskDuration"], sum(kernel.cpu_times()[:2])

    def measured():
        before, waited, after = processor_seconds(), chat.node.evaluate(EXCHANGE), processor_seconds()
        return waited, *(1000 * (end - start) for start, end in zip(before, after, strict=True))

    def grow(exchanges):
        for _ in range(exchanges):
            chat.node.evaluate(EXCHANGE)

    def report(messages, samples):
        waited, in_browser, in_kernel = zip(*samples, strict=True)
        print(f"\nAfter {messages} messages, in ms:")
        print(f"  Enter to paint, median {statistics.median(waited):.0f}")
        print(f"  processor time of the page, mean {statistics.mean(in_browser):.1f}")
        print(f"  processor time of the kernel, mean {statistics.mean(in_kernel):.1f}")

    short = []
    for _ in range(20):
        grow(2)
        short.append(measured())
        chat.button("New conversation").click()
        chat.entries.first.wait_for(state="detached")
    report(4, short)
    grow(250)
    assert chat.entries.count() == 20
    chat.button("Show earlier (230)").wait_for()
    report(500, [measured() for _ in range(20)])
