import shlex
import shutil
import sys
import time

import pytest
from support import call

from mpido.storage.folder import Folder


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_a_terminal_shows_live_bars_and_ctrl_c_leaves_a_checkpoint(decay, tmp_path):
    def tmux(*words):
        return call("tmux", "-f", "/dev/null", "-S", "socket", *words, cwd=tmp_path).stdout

    def screen_with(text):
        for _ in range(1200):
            if text in (screen := tmux("capture-pane", "-p", "-J")):
                return screen
            time.sleep(0.2)
        pytest.fail(screen)

    run = shlex.join([sys.executable, "-m", "mpido", "run", str(decay), "-n", "2", "--out", "out"])
    readings = "".join(f"{t},,,X,0,1\n" for t in range(1, 5001))
    (tmp_path / "long.csv").write_text(f"time,x,y,variable,value,error\n{readings}")
    command = f"trap : INT; {run} --observations long.csv --set time.end=5000; echo status $?; sleep 300"
    tmux("-u", "new-session", "-d", "-x", 100, "-y", 30, "sh", "-c", command)
    try:
        screen = screen_with(" left")
        assert screen.count("cycle ") == 1 and "━" in screen and "plain" in screen  # redrawn in place
        tmux("send-keys", "C-c")
        screen = screen_with("status ")
    finally:
        tmux("kill-server")
    assert "stopped on Ctrl-C" in screen and "status 75" in screen
    assert any(Folder(tmp_path / "out").checkpoints("other").iterdir())
