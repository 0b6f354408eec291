import io
import threading

from wilks import _progress


def test_the_bar_appears_during_one_long_step_and_leaves_no_thread(monkeypatch):
    drawn = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "0/1" in text:
                drawn.set()
            return super().write(text)

    monkeypatch.setattr("sys.stderr", Terminal())
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(_progress, "_BEAT_SECONDS", 0.02)
    before = threading.active_count()
    with _progress.progress_bar(1, "step", None):
        assert drawn.wait(60)
    assert threading.active_count() <= before
