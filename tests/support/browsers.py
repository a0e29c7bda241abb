"""Real browsers, and the pages' server as a real process."""

import base64
import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import cv2
import numpy as np
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

DRIVERS = {"chromium": ("chromedriver", "Debian's chromium-driver"), "firefox": ("geckodriver", "geckodriver")}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class _GeckoService(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver has none, and Selenium would leave its refusal open."""


def open_browser(name, size=(1366, 768), flags=("--headless",)):
    driver = shutil.which(DRIVERS[name][0])
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
        options.set_preference("network.proxy.type", 0)
        own_flags = [f"--width={size[0]}", f"--height={size[1]}"]
    else:
        options = webdriver.ChromeOptions()
        own_flags = [
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            f"--window-size={size[0]},{size[1]}",
        ]
    for flag in (*own_flags, *flags):
        options.add_argument(flag)
    if name == "firefox":
        return webdriver.Firefox(options, _GeckoService(driver))
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@contextmanager
def serving(study, port=0):
    command = [sys.executable, "-m", "rig", "web", "--study", study, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def fetch(address, document=None, **headers):
    """The status and the body."""
    request = urllib.request.Request(address, None if document is None else json.dumps(document).encode(), headers)
    try:
        with _DIRECT.open(request) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def until(browser, condition):
    return WebDriverWait(browser, 40, 0.03).until(lambda _: condition())


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.textContent", selector) or ""


def press(browser, *keys, holding=None):
    actions = ActionChains(browser)
    if holding:
        actions.key_down(holding).send_keys(*keys).key_up(holding).perform()
    else:
        actions.send_keys(*keys).perform()


def click(browser, text):
    until(browser, lambda: browser.find_elements("xpath", f"//button[contains(., '{text}')]"))[0].click()


def wait_for_frame(browser, frame):
    until(browser, lambda: text_of(browser, "#now").startswith(f"frame {frame} ") and not text_of(browser, "#waiting"))


def caption_and_pictures(browser):
    """Both are read in one step of the page, so they are what a person would see together."""
    caption, addresses = browser.execute_script(
        "return [document.querySelector('#now')?.textContent,"
        " [...document.querySelectorAll('canvas')].map((canvas) => canvas.toDataURL())]"
    )
    pngs = (np.frombuffer(base64.b64decode(address.partition(",")[2]), np.uint8) for address in addresses)
    return caption, [cv2.imdecode(png, cv2.IMREAD_GRAYSCALE) for png in pngs]
