"""Methods: who trains against whom. Each is one file, and one line of this table."""

from sparring.options import Catalog

_CLASSES = {
    "joint": "Joint",
    "self_play": "SelfPlay",
    "fsp": "Fsp",
    "nfsp": "Nfsp",
    "psro": "Psro",
    "p2sro": "P2sro",
    "jpsro": "Jpsro",
    "league": "League",
    "pbt": "Pbt",
}

METHODS = Catalog("method", {name: f"sparring.methods.{name}:{cls}" for name, cls in _CLASSES.items()})
