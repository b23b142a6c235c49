"""Methods: who trains against whom. Each is one file, and one line of this table."""

from sparring.options import Catalog

METHODS = Catalog("method", {"joint": "sparring.methods.joint:Joint", "psro": "sparring.methods.psro:Psro"})
