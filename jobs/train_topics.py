"""spark-submit jobs/train_topics.py INPUT... --output DIR [the flags of `sparkw2v topics`]"""

import sys

from sparkw2v.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["topics", *sys.argv[1:]]))
