"""Count the words in a file."""

import argparse
import re
from collections import Counter
from pathlib import Path


def ranked(text):
    counts = Counter(re.findall(r"[a-z']+", text.lower()))
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    for word, number in ranked(options.file.read_text()):
        print(number, word)


if __name__ == "__main__":
    main()
