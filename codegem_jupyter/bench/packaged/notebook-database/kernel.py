import sqlite3
from pathlib import Path

con = sqlite3.connect(":memory:", check_same_thread=False)
con.executescript(Path("library.sql").read_text())
