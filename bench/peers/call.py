"""Call MODULE.FUNCTION with the arguments that are pickled on standard input, and pickle its result on standard output."""

import importlib
import pickle
import sys

from method import replies

if __name__ == "__main__":
    output, (module, function) = replies(), sys.argv[1].split(".")
    result = getattr(importlib.import_module(module), function)(*pickle.load(sys.stdin.buffer))
    pickle.dump(result, output.buffer)
    output.flush()
