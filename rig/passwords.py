"""A camera's URL may hold a password, which belongs in the rig file and nowhere else."""

import re

# The login runs to the line's last @, since people type passwords with any character in them.
_URL = re.compile(r"""(?P<scheme>\w+://)(?P<login>[^\n]*@)?(?P<host>[^\s/?#"']*)(?P<path>[^\s"']*)""")
# Some cameras take their password, or a token, in the path or the query.
_SECRET_IN_PATH = re.compile(r"[=?]|\w{16}")
_HIDDEN = "***"


def without_passwords(text: str) -> str:
    """The text, with every part of its URLs that could be a secret replaced by stars."""
    return _URL.sub(_hidden, text)


def _hidden(url: re.Match[str]) -> str:
    if re.search(r"[/?#]", url["login"] or ""):  # That @ may be inside a query, so the host is uncertain too.
        return url["scheme"] + _HIDDEN
    login = f"{_HIDDEN}@" if url["login"] else ""
    path = f"/{_HIDDEN}" if _SECRET_IN_PATH.search(url["path"]) else url["path"]
    return url["scheme"] + login + url["host"] + path
