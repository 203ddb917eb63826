"""spark-submit jobs/train_word2vec.py INPUT... --output DIR [the flags of `sparkw2v train`]"""

import sys

from sparkw2v.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
