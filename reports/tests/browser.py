"""Drives headless Chromium through its DevTools pipe, with nothing but the standard library."""

from __future__ import annotations

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PROGRAM = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE_SECONDS = 120
KEY_CODES = {"Tab": 9, "Enter": 13, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Containers and root have none, and the pages are our own.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
]


class Browser:
    """One tab. `events` holds what the browser has reported since the page was opened."""

    def __init__(self) -> None:
        if PROGRAM is None:
            raise FileNotFoundError("neither chromium nor google-chrome is on the path")
        self._profile = tempfile.mkdtemp(prefix="gradgate-browser-")
        # Chromium reads descriptor 3 and writes 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", PROGRAM, *FLAGS]
            + [f"--user-data-dir={self._profile}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._unread = b""
        self._last_id = 0
        self._session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        shutil.rmtree(self._profile, ignore_errors=True)

    def _receive(self) -> dict[str, Any]:
        pipe = self._process.stdout
        assert pipe is not None
        while b"\0" not in self._unread:
            if not select.select([pipe], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"{PROGRAM} does not answer")
            chunk = pipe.read(1 << 20)
            if not chunk:
                raise EOFError(f"{PROGRAM} has ended")
            self._unread += chunk
        text, self._unread = self._unread.split(b"\0", 1)
        message: dict[str, Any] = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self._process.stdin is not None
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": parameters}
        if not method.startswith("SystemInfo."):
            request.update(self._session)
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._last_id:
            pass
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def open(
        self,
        path: Path,
        width: int = 1366,
        scale: float = 1,
        dark: bool = False,
        scripts: bool = True,
    ) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=900,
            deviceScaleFactor=scale,
            mobile=False,
        )
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.reported("Page.loadEventFired"):
            self._receive()

    def reported(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['exceptionDetails']}")
        return answer["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """Of the elements that match and can be seen."""
        return list(
            self.value(
                f"[...document.querySelectorAll({json.dumps(selector)})]"
                ".filter((one) => one.checkVisibility()).map((one) => one.textContent.trim())"
            )
        )

    def settle(self) -> None:
        self.value("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def press(self, *keys: str) -> None:
        for key in keys:
            text = "\r" if key == "Enter" else "" if key in KEY_CODES else key
            code = KEY_CODES.get(key, 0)
            for kind in ("keyDown", "keyUp"):
                self.call(
                    "Input.dispatchKeyEvent",
                    type=kind,
                    key=key,
                    text=text,
                    windowsVirtualKeyCode=code,
                )
        self.settle()

    def box(self, selector: str) -> dict[str, float]:
        """Where the element is in the window, once it is scrolled into view."""
        return dict(
            self.value(
                f"{{ const one = document.querySelector({json.dumps(selector)});"
                "one.scrollIntoView({block: 'center'}); one.getBoundingClientRect().toJSON() }"
            )
        )

    def click(self, selector: str) -> None:
        box = self.box(selector)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def screenshot(self, selector: str, margin: float = 0) -> bytes:
        box = self.box(selector)
        clip = {
            "x": box["x"] - margin,
            "y": box["y"] + self.value("scrollY"),
            "width": box["width"] + 2 * margin,
            "height": box["height"],
            "scale": 1,
        }
        picture = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(picture["data"])
